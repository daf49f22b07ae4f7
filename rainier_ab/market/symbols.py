"""One spelling for each ticker."""

import re
import unicodedata

_US_LISTING = re.compile(r"(?i)^(NASDAQ|NYSE|NYSEARCA|AMEX|BATS):|^US\.|\.US$| US EQUITY$")
# On the exchanges' tape, small letters after capitals mark a preferred share, a right, a unit or a
# warrant. In capitals, the symbol would be another company's.
_TAPE_PREFERRED = re.compile(r"^([A-Z]+)p([A-Z][a-z]*)$")
_TAPE_SUFFIX = re.compile(r"^([A-Z]{2,})([pruw]|rt|rw|un|wd|wi|ws|wt)$")
# Not AAA.PA, which trades in Paris.
_PREFERRED = re.compile(r"^([A-Z]+)(?:[-./_ ]PR[-./_ ]?|[/_ ]P|[$^])([A-Z])$")
_SHARE_CLASS = re.compile(r"^([A-Z]+)[-/_ ]([A-Z])$")
_TICKER = re.compile(r"[$^]?[A-Z0-9]+([-.=^&/_:$][A-Z0-9]+)*[+^]?")
MAX_SYMBOL_LENGTH = 32


def canonical_symbol(symbol: str) -> str:
    """Upper case, with a dot before a share class: `brk-b` is `BRK.B`. `BTC-USD` stays.

    A mark that only says "listed in the US", as in `AAPL.US` or `NYSE:IBM`, is dropped.
    A preferred share is written as at Yahoo: `BCpC`, `BC.PR.C` and `BC^C` are `BC-PC`.
    """
    plain = _US_LISTING.sub("", unicodedata.normalize("NFKC", symbol).strip())
    plain = _TAPE_SUFFIX.sub(r"\1.\2", _TAPE_PREFERRED.sub(r"\1-P\2", plain)).upper()
    return _SHARE_CLASS.sub(r"\1.\2", _PREFERRED.sub(r"\1-P\2", plain))


def is_in_capitals(symbol: str) -> bool:
    """Whether it is cased as a ticker is, and so not as a word."""
    return symbol.isupper() or bool(_TAPE_PREFERRED.match(symbol) or _TAPE_SUFFIX.match(symbol))


def is_symbol(symbol: str) -> bool:
    """Whether a canonical spelling could be a ticker, and so not a path, formula or markup."""
    return len(symbol) <= MAX_SYMBOL_LENGTH and bool(_TICKER.fullmatch(symbol))
