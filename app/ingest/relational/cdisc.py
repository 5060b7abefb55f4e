"""CDISC's SDTM domains and ADaM datasets."""

import polars as pl
from polars import col

from app.ingest.relational.schema import Death, Export, Facts, Table, unread
from app.ingest.standards.facts import DEATH_WORDS, TELLS_OF_DEATH

_FINDINGS = ("lb", "vs", "eg", "qs", "ft", "cv", "re", "mb", "is", "sc")
_VISIT = ("visitnum",)
_PARAMETER = col("paramcd")
_EVENT = (col("cnsr").cast(pl.Float64, strict=False) == 0).cast(pl.Int8).cast(pl.String)
_START = (Facts("encounter", pl.lit("START"), pl.lit("Start of the study")),)


def _findings(domain: str) -> Table:
    """One test code serves for several specimens, such as glucose in serum and in urine."""
    category, standard = col(f"{domain}cat"), col(f"{domain}stresc")
    specimen = col(f"{domain}spec").fill_null(pl.when(category.str.contains("(?i)urin")).then(pl.lit("URINE")))
    is_standard = col(f"{domain}stresn").is_not_null() | standard.is_not_null()
    facts = Facts(
        domain,
        pl.concat_str(f"{domain}testcd", specimen, separator="/", ignore_nulls=True),
        pl.concat_str(f"{domain}test", specimen.str.to_lowercase(), separator=", ", ignore_nulls=True),
        number=f"{domain}stresn",
        text=standard.fill_null(col(f"{domain}orres")),
        unit=pl.when(is_standard).then(f"{domain}stresu").otherwise(f"{domain}orresu"),
    )
    return Table(domain, f"usubjid {domain}testcd", time=(f"{domain}dtc",), dated_by=_VISIT, facts=(facts,))


def _parameters(name: str, domain: str, file: str = "") -> Table:
    """ADaM's basic data structure. A parameter's name ends in its unit."""
    unit = col("avalu").fill_null(col("param").str.extract(r"\(([^()]+)\)$"))
    return Table(
        name,
        "usubjid paramcd aval",
        file,
        time=("adtm", "adt"),
        dated_by=_VISIT,
        facts=(Facts(domain, _PARAMETER, col("param"), "aval", col("avalc"), unit),),
        drop={"derived or imputed record": col("dtype").is_not_null()},
        derived_from=domain,
    )


def _occurrences(name: str, domain: str, term: str, *time: str, signature: str = "") -> Table:
    """Events and interventions, by their dictionary term if they have one."""
    code = col(f"{domain}decod").replace("UNCODED", None).fill_null(col(f"{domain}{term}"))
    drop = {"event that did not occur": col(f"{domain}occur") == "N"}
    if domain == "ae":
        drop[TELLS_OF_DEATH] = code.str.contains(DEATH_WORDS)
    return Table(
        name,
        f"usubjid {domain}{term} {signature}",
        time=time,
        # A medical history is taken as the study starts.
        dated_by=(*_VISIT, "usubjid") if domain == "mh" else _VISIT,
        facts=(Facts(domain, code),),
        drop=drop,
        derived_from=None if name == domain else domain,
    )


CDISC = Export(
    "CDISC",
    "usubjid",
    (
        Table(
            "adtte",
            "usubjid paramcd aval cnsr",
            facts=(
                Facts("time", _PARAMETER, col("param") + ", time", number="aval", is_outcome=True),
                Facts("event", _PARAMETER, col("param") + ", event", text=_EVENT, is_outcome=True),
            ),
        ),
        *(_parameters(f"ad{domain}", domain, file=f"ad{domain}") for domain in _FINDINGS),
        _parameters("adam parameters", "param"),
        _occurrences("adae", "ae", "term", "astdtm", "astdt", "aestdtc", signature="astdt"),
        _occurrences("adcm", "cm", "trt", "astdtm", "astdt", "cmstdtc", signature="astdt"),
        *map(_findings, _FINDINGS),
        _occurrences("ae", "ae", "term", "aestdtc", "aedtc"),
        _occurrences("mh", "mh", "term", "mhdtc"),
        _occurrences("ce", "ce", "term", "cestdtc", "cedtc"),
        _occurrences("cm", "cm", "trt", "cmstdtc", "cmdtc"),
        _occurrences("pr", "pr", "trt", "prstdtc", "prdtc"),
        Table("sv", "usubjid visitnum svstdtc", time=("svstdtc",), key="visitnum", seen=("svendtc", "svstdtc")),
        Table(
            "ds",
            "usubjid dsterm dsdecod",
            death=Death(col("dsdecod") == "DEATH", ("dsstdtc",), is_exact=False),
            seen=("dsstdtc",),
        ),
        Table(
            "adsl",
            "usubjid subjid siteid trt01p age sex",
            time=("trtsdt", "randdt", "rfstdtc"),
            key="usubjid",
            facts=_START,
            sex="sex",
            death=Death((col("dthfl") == "Y") | pl.coalesce("dthdt", "dthdtc").is_not_null(), ("dthdt", "dthdtc")),
            seen=("lstalvdt", "eosdt", "rfpendtc", "rfendtc", "trtedt"),
            record="age|.+bl",
            outcomes=("eosstt", "dcsreas", "dcdecod"),
            site="siteid",
        ),
        Table(
            "dm",
            "usubjid subjid rfstdtc sex armcd",
            time=("rfstdtc", "dmdtc"),
            key="usubjid",
            facts=_START,
            sex="sex",
            birth=col("brthdtc"),
            death=Death((col("dthfl") == "Y") | col("dthdtc").is_not_null(), ("dthdtc",)),
            seen=("rfpendtc", "rfendtc"),
            record="age",
            site="siteid",
        ),
        *unread(**{"another domain": "studyid domain usubjid", "supplement": "studyid rdomain usubjid"}),
    ),
    verbatim="..testcd|paramcd",
)
