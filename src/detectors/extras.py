"""The dependencies that are installed only on request."""

from importlib.util import find_spec

from detectors.errors import InputError

DISTRIBUTION = "ai-text-detectors"


def require_extra(extra: str, needed_by: str, *modules: str) -> None:
    """Refuse what needs the `modules` of an extra that is not installed. Nothing is imported."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise InputError(f"{needed_by} needs {', '.join(missing)}. Run: pip install '{DISTRIBUTION}[{extra}]'")
