"""Find the folders that a wheel holds inside the package and a checkout holds beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "grammar").is_dir() else _PACKAGE.parent

GRAMMAR = _ROOT / "grammar"
MODELS = _ROOT / "models"
LECTURES = _ROOT / "docs" / "lectures"
