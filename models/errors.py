class ModelError(Exception):
    """Why a model cannot be fitted or cannot answer, in words for its user. It never holds a patient's value."""
