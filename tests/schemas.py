import jsonschema

from svigil.tui.cli.commands.agents import schema_of


def assert_fits(command, document):
    """More strictly than the published schema, which leaves room for later keys."""
    schema = schema_of(command)
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    jsonschema.validate(document, schema)
