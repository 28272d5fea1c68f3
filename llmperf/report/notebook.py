"""The other results, as a notebook shows them."""

from llmperf.core import Measurement, Prediction
from llmperf.report.page import bullets, fragment, table, tag
from llmperf.report.work import work_rows
from llmperf.work import Work


def result_fragment(result: Prediction | Measurement | Work) -> str:
    rows = table(work_rows(result).items()) if isinstance(result, Work) else None
    return fragment(tag("p", tag("strong", str(result))), rows, bullets(result.warnings))
