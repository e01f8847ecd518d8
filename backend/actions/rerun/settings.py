"""`requeue --set`: one argument changed, and nothing else."""

import re
from collections.abc import Mapping

from msgspec import structs

from svigil.backend.actions.rerun.original_submission import Recipe
from svigil.backend.errors import InputError
from svigil.backend.model.text import listed
from svigil.backend.script.arguments import argument_names


def with_settings(recipe: Recipe, job_id: str, settings: Mapping[str, str]) -> Recipe:
    """Raises InputError unless each is, for certain, one of the script's arguments or of its `--export`."""
    if settings and (doubt := recipe.line_doubt or recipe.doubt):
        raise InputError(f"The arguments of {job_id} are not known for sure. {doubt}", "Give them all, with --args.")
    request = recipe.request
    arguments = list(request.arguments)
    exported = request.options.get("export", "").split(",")
    names = argument_names(request.script, arguments)
    for name, value in settings.items():
        places = [
            place for place, own in names.items() if f".{own}".replace("-", "_").endswith(f".{name}".replace("-", "_"))
        ]
        exports = [place for place, pair in enumerate(exported) if pair.lower().startswith(f"{name.lower()}=")]
        if len(places) + len(exports) != 1 or (exports and "," in value):
            known = [*names.values(), *(pair.partition("=")[0] for pair in exported if "=" in pair)]
            raise InputError(
                f"{name} is not one argument of {job_id} that svigil can set",
                f"It has: {listed(known, 20) or 'none'}. What the script itself sets needs an edit, and --edited.",
            )
        for words, place in [*((arguments, place) for place in places), *((exported, place) for place in exports)]:
            named = re.match(rf"[-+]*{re.escape(names[place] if places else name)}=", words[place], re.IGNORECASE)
            words[place] = (named[0] if named else "") + value
    options = request.options | ({"export": ",".join(exported)} if "export" in request.options else {})
    return structs.replace(recipe, request=structs.replace(request, arguments=tuple(arguments), options=options))
