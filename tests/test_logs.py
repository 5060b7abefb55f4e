import json
import logging
import sys

from app.logs import SafeFormatter


def test_a_logged_exception_shows_its_place_but_not_its_message():
    value = "zq" + "7731"
    try:
        float(value)
    except ValueError:
        text = SafeFormatter().format(logging.LogRecord("app", logging.ERROR, "", 0, "Failed", None, sys.exc_info()))
    text = json.loads(text)["exception"]
    assert "float(value)" in text
    assert text.endswith("ValueError")
    assert value not in text
