"""FHIR resources for the tests, and a FHIR server on loopback."""

import json
import threading
from contextlib import contextmanager
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

LOINC, SNOMED, LOCAL = "http://loinc.org", "http://snomed.info/sct", "http://example.org/lab"
ICD10CM, RXNORM = "http://hl7.org/fhir/sid/icd-10-cm", "http://www.nlm.nih.gov/research/umls/rxnorm"
START = date(2020, 1, 1)


def concept(system, code):
    return codings((system, code))


def codings(*pairs):
    return {"coding": [{"system": system, "code": code} for system, code in pairs]}


def person(id_, gender="female", born="1960-01-01"):
    return {"resourceType": "Patient", "id": id_, "gender": gender, "birthDate": born}


def result(patient, day, code, value, unit=None, system=LOINC):
    if isinstance(value, bool):
        given = {"valueBoolean": value}
    elif isinstance(value, str):
        given = {"valueCodeableConcept": concept(SNOMED, value)}
    else:
        given = {
            "valueQuantity": {"value": value} | ({"system": "http://unitsofmeasure.org", "code": unit} if unit else {})
        }
    about = {"subject": {"reference": f"Patient/{patient}"}, "effectiveDateTime": str(START + timedelta(day))}
    return {"resourceType": "Observation", "status": "final", "code": concept(system, code), **about, **given}


def diagnosis(patient, day, code, recorded=None):
    times = {"onsetDateTime": str(START + timedelta(day)), "recordedDate": str(START + timedelta(recorded or day))}
    return {
        "resourceType": "Condition",
        "code": concept(SNOMED, code),
        "subject": {"reference": f"Patient/{patient}"},
    } | times


def drug(patient, code, **more):
    coded = {"medicationCodeableConcept": concept(RXNORM, code)} if code else {}
    about = {"subject": {"reference": f"Patient/{patient}"}, "authoredOn": str(START)}
    return {"resourceType": "MedicationRequest", "intent": "order"} | about | coded | more


def bundle(resources, kind="collection", **more):
    return {"resourceType": "Bundle", "type": kind, "entry": [{"resource": one} for one in resources], **more}


def matches(resource, query):
    concepts = {"code": [resource.get("code", {})], "category": resource.get("category", [])}
    return all(
        any(coding["code"] in query[name].split(",") for one in own for coding in one.get("coding", ()))
        for name, own in concepts.items()
        if name in query
    )


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append((self.path, self.headers["Authorization"]))
        kind, _, id_ = url.path.removeprefix("/r4/").partition("/")
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if status := server.refusal(kind, query):
            self.send_response(status)
            self.end_headers()
            return
        own = [one for one in server.resources if one["resourceType"] == kind]
        if id_:
            body = next((one for one in own if one["id"] == id_), None)
        else:
            own = [one for one in own if one["subject"]["reference"] == f"Patient/{query['patient']}"]
            own = [one for one in own if matches(one, query)]
            first = int(query.get("from", 0))
            following = f"{server.next_base or server.base}/{kind}?{urlencode(query | {'from': first + 5})}"
            links = [{"relation": "next", "url": following}] * (first + 5 < len(own))
            body = bundle(own[first : first + 5], "searchset", total=len(own), link=links)
        self.send_response(200 if body and self.headers["Authorization"] == "Bearer access" else 404)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def fhir_server():
    """It answers reads and searches by patient, five resources a page."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.base, server.next_base = f"http://127.0.0.1:{server.server_port}/r4", None
        server.resources, server.requests = [], []
        server.refusal = lambda kind, query: None  # or the status to answer with
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:  # or its thread would spin on the closed socket, and slow every later test
            server.shutdown()
