"""A job's environment as accounting has stored it. It is read here, so that its secrets stay here."""

import re
from typing import Any, Dict, Optional

from svigil.backend.probe.host import commands, variables

_NAME = re.compile(r"(?m)^([A-Za-z_]\w*|BASH_FUNC_[^=\s]+)=")
_FUNCTION_END = re.compile(r"(?m)^}$")


def read(job_id: str, options: Dict[str, Any]) -> Optional[Dict[str, Any]]:
    output = commands.run(["sacct", "--env-vars", "--jobs=" + job_id], 45, **options)
    jobs = re.split(r"(?m)^Environment used for .*\n-+\n", output["stdout"])[1:]
    found = parse(jobs[0].rstrip("\n") + "\n") if jobs else {}
    return variables.described(found) if found else None


def parse(text: str) -> Dict[str, str]:
    """One variable to a line, but a value can run over several, as does every function that bash exports."""
    found = {}
    name = _NAME.search(text)
    while name:
        function_end = _FUNCTION_END.search(text, name.end()) if text.startswith("() {", name.end()) else None
        following = _NAME.search(text, function_end.end() if function_end else name.end())
        found[name.group(1)] = text[name.end() : (following.start() if following else len(text)) - 1]
        name = following
    return found
