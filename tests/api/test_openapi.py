"""Generated clients name their classes after the document's components."""

import json
import re

NAMES_IN_0_2_0 = """
Alias AliasTarget Aliases Assignment Assignments Authorization Batch Card Cards Categorical Cell Check Choice CodeMap
CodeMapSize CodeMaps Codes ColumnSummary CompareParams Condition Context Conventions Count Course
CrossValidationParams Curve Dataset DatasetOptions Datasets Discovery Entries Entry Epistemic Erased Explanation
Factors Fate Frame GlrmParams Grouping Health Hinge HookRequest Huber Input Job JobRequest Jobs JsonUpload Key
KeyRequest Keys L1 LatentColumn Logistic Merge Methods Model ModelInputs Models Move NewKey Null Ordinal Patient
PatientIds PatientPage Patients Periodic Picture Poisson Portrait Prediction Predictions Problem Profile Quadratic
Quantile Reason Refit Regularizer Replication Report Row Rule Service Share Source Step Stretch Subtype SubtypeName
Survival Table TimeBin TlstmParams Trial Validation Visit Waiting app__analysis__drift__Drift
app__ingest__options__Survival app__report__shapes__Drift models__evidence__findings__Survival
"""


def test_components_keep_their_published_names_and_every_reference_resolves(service):
    document = service.call("GET", "/openapi.json")
    components = set(document["components"]["schemas"])
    assert set(NAMES_IN_0_2_0.split()) <= components
    assert set(re.findall(r"#/components/schemas/(\w+)", json.dumps(document))) <= components
