"""Failures that a caller can mend. Each message names the place and the cause, and never a patient's value."""


class UserError(Exception):
    status = 400


class InputError(UserError):
    status = 422


class SignInError(UserError):
    status = 401


class ForbiddenError(UserError):
    status = 403


class NotFoundError(UserError):
    status = 404

    def __init__(self, kind: str) -> None:
        super().__init__(f"There is no such {kind}")


class ConflictError(UserError):
    status = 409


class TooLargeError(UserError):
    status = 413


class MediaTypeError(UserError):
    status = 415


class DamagedError(UserError):
    """Something stored cannot be read back. Restoring a backup mends it."""

    status = 503


class CrashedError(UserError):
    """The process that worked on a request died. Trying again, or sending less at once, may mend it."""

    status = 503


class ProviderError(UserError):
    status = 503

    def __init__(self) -> None:
        super().__init__("The identity provider cannot be reached, or is not set up as it should be; see the log")


class MissingDataError(UserError):
    """A CDS Hooks call neither brings the patient's record nor lets it be fetched."""

    status = 412
