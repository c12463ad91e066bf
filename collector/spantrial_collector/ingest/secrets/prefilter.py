"""Rules out most text before the mask for secrets reads it, at a small part of that mask's cost.

Whatever the mask would change must be found here. It is one expression, run by the Rust engine in
pydantic-core, which reads each byte once however many alternatives there are. That engine has no look-around.
"""

from pydantic_core import SchemaValidator, core_schema

from spantrial_collector.ingest.secrets.names import KEY_SIGN, LAST_WORDS, SUFFIXES
from spantrial_collector.ingest.stored_text import valid_text

SHORTEST_SPLIT = 1000
MOST_REMEMBERED = 50_000
_BETWEEN_MESSAGES = '"},{"'
_clean_messages: set[int] = set()  # their hashes

_NAME = (
    rf"(?:{'|'.join(LAST_WORDS)})s?(?:[\d_. -]*(?:{'|'.join(SUFFIXES)}))*"
    r"""(?:[\d_-]*[\s"'\\n]+(?:value|provided))?[\]\\"'` *\d_-]*(?:[:=,;|>}\t\r\n]|\\[nrt]| is | '|%3d)"""
)
_PHRASES = (
    r"""bearer |--|[ "]-[upa]|@tcp\(|jdbc:oracle| by '|input_value='|password for |setenv |configure set """
    r"|login(?:\s|\\[nrt])+(?u:\S)+(?:\s|\\[nrt])+password |hooks\.slack|/webhooks/"
)
_SIGN = rf"""(?i-u:{_NAME}|{_PHRASES})|ENV |://[^ \n"]*@|{KEY_SIGN}"""
_matches = SchemaValidator(core_schema.str_schema(pattern=_SIGN, regex_engine="rust-regex")).isinstance_python


def may_hold_secret(text: str) -> bool:
    text = valid_text(text)  # other text would be refused, and so seem to be clean
    if len(text) < SHORTEST_SPLIT or len(messages := text.split(_BETWEEN_MESSAGES)) == 1:
        return _matches(text)
    # A chat's history comes again with every call, and only its new messages need reading.
    new = [message for message in messages if hash(message) not in _clean_messages]
    if _matches(_BETWEEN_MESSAGES.join([*new, ""])):
        return True
    if len(_clean_messages) > MOST_REMEMBERED:
        _clean_messages.clear()
    _clean_messages.update(map(hash, new))
    return False
