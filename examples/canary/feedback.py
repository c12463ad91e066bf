"""Sends users' thumbs, one JSON object a line. It knows nothing of agents or versions."""

import json
import sys

import spantrial as st

st.init()
for line in sys.stdin:
    feedback = json.loads(line)
    st.score("thumbs", feedback["up"], session_id=feedback["session"])
