"""What the browser tests do again and again."""

import polars as pl
from playwright.sync_api import expect

from tests.support.samples import clinic_patients

# The first job of a fresh installation compiles its kernels.
JOB_MILLISECONDS = 300_000


class Watched:
    def __init__(self, page, origin):
        self.page, self.faults, self.expected_statuses = page, [], set()
        own = (f"{origin.rstrip('/')}/", f"blob:{origin}", "data:")
        page.on("request", lambda request: request.url.startswith(own) or self.faults.append(request.url))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._read)

    def _read(self, message):
        expected = any(f"a status of {status} " in message.text for status in self.expected_statuses)
        if message.type in ("error", "warning") and not expected:
            self.faults.append(message.text)


def clinic_tables():
    patients = clinic_patients()
    records = [{"patient_id": one["id"], **one["record"]} for one in patients]
    visits = [
        {"patient_id": one["id"], "time": visit["time"], **visit["values"]}
        for one in patients
        for visit in one["visits"]
    ]
    return pl.DataFrame(records), pl.DataFrame(visits)


def as_upload(name, content):
    text = content.write_csv() if isinstance(content, pl.DataFrame) else content
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def choose_files(page, *uploads):
    page.locator("input[type=file]").last.set_input_files(list(uploads))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def visit(page, path):
    page.evaluate("document.querySelector('h1').remove()")
    page.evaluate("path => import('./static/actions.js').then(({ go }) => go(path))", path)
    expect(page.get_by_role("heading", level=1)).not_to_have_text("This page cannot be shown")


def shown_id(page):
    return page.evaluate("location.hash").split("/")[2]


def apply_changes(page):
    """Returns the id of the new dataset."""
    press(page, "Apply the changes")
    expect(page.get_by_role("link", name="Continue to training")).to_be_visible()
    return shown_id(page)


def report(page):
    expect(page.locator("iframe, main .note")).to_be_visible(timeout=JOB_MILLISECONDS)
    assert page.locator("main .note").all_inner_texts() == []
    body = page.frame_locator("iframe").locator("body")
    expect(body).to_contain_text("Table 1")
    return body


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def fact(place, term):
    return place.locator(f"dt:text-is('{term}') + dd")


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.path().read_text()
