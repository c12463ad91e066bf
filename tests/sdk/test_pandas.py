"""pandas takes half a second to import, and pyarrow imports it at the least cause."""

import subprocess
import sys

import pytest

MAIN_JOB = """
import sys
import spantrial as st

st.init()
answer = st.agent(lambda question: question.upper(), name="echo")
for version in "v1", "v2":
    for number in range(80):
        with st.using(agent_version=version), st.conversation(f"c{number // 2}"):
            answer(f"question {number}")
st.flush()
rules = [st.rules.Hallucination(), st.rules.Sql("length(output) < 11", name="short")]
runs = [st.evals.run({"agent_version": version}, rules=rules) for version in ("v1", "v2")]
assert "short" in str(st.evals.compare(*runs, by="name"))
traces = st.sql("from traces")
assert len(traces.to_pylist()) == 160
assert "pandas" not in sys.modules
"""
THEN_PANDAS = """
import pandas as pd, pyarrow as pa
assert pa.array(pd.Series([1.0, float("nan")])).null_count == 1
assert pa.array(pd.Series(["a", "b"], dtype="category")).type == pa.dictionary(pa.int8(), pa.large_string())
assert pa.array([pd.NA, 1], from_pandas=True).to_pylist() == [None, 1]
assert pa.table(pd.DataFrame({"a": [1]})).to_pylist() == [{"a": 1}]
"""


@pytest.mark.parametrize(
    "first_use", ["", "assert traces.to_pandas().shape[0] == 160", "__import__('pyarrow').array([1])"]
)
def test_the_store_leaves_pandas_to_the_program(first_use):
    program = "\n".join([MAIN_JOB, first_use, THEN_PANDAS])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
