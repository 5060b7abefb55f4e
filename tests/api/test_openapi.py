"""Generated clients name their classes after the document's components."""

import json
import re


def test_every_reference_resolves(service):
    document = service.call("GET", "/openapi.json")
    components = set(document["components"]["schemas"])
    assert not [name for name in components if "__" in name], "two shapes share a name"
    assert set(re.findall(r"#/components/schemas/(\w+)", json.dumps(document))) <= components
