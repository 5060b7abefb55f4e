"""A model in a notebook."""

from jinja2 import Environment

from app.analysis.description import Description, Subtype
from app.report.formatting import count

_MODEL = """
<p><strong>{{ model.method }}</strong> trained on {{ "{:,}".format(model.n_patients) }} patients.
{% if model.sampled_from %}They are a random sample of {{ "{:,}".format(model.sampled_from) }}.{% endif %}
{% if model.adjusted_for %}Adjusted for {{ model.adjusted_for | join(", ") }}.{% endif %}
{% if model.targets %}Predicts {{ model.targets | join(", ") }}.{% endif %}
{% if model.verdict %}Verdict: <strong>{{ model.verdict }}</strong>.
{% elif subtypes %}No verdict yet: call <code>report()</code> before you rely on these subtypes.{% endif %}</p>
{% if subtypes %}
<table>
<tr><th>Subtype</th><th>Name</th><th>Patients</th></tr>
{% for one in subtypes %}
<tr><td>{{ one.subtype }}</td><td>{{ one.name }}</td>
<td>{{ count(one.size_range) if one.size_range else "{:,}".format(one.size) }}</td></tr>
{% endfor %}
</table>
{% endif %}
{% for one in model.alternatives %}<p>Alternative with {{ one.n_subtypes }} subtypes: {{ one.summary }}</p>{% endfor %}
"""


def model_html(description: Description, subtypes: list[Subtype]) -> str:
    return Environment(autoescape=True).from_string(_MODEL).render(model=description, subtypes=subtypes, count=count)
