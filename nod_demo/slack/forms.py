"""Filling in a modal's inputs, as Slack's client does before it submits."""

from collections.abc import Mapping

from nod_demo.slack.display import Json


def fill(view: Json, values: Mapping[str, str]) -> tuple[Json, dict[str, str]]:
    """The view's `state.values`, and the client's own complaints by block id."""
    inputs = {block["block_id"]: block for block in view["blocks"] if block["type"] == "input"}
    if unknown := values.keys() - inputs.keys():
        raise LookupError(f"the modal has no input {sorted(unknown)}")
    state: Json = {}
    errors: dict[str, str] = {}
    for block_id, block in inputs.items():
        element = block["element"]
        if element["type"] == "static_select":
            value = values.get(block_id, element.get("initial_option", {}).get("value"))
            options = {option["value"]: option for option in element["options"]}
            entry = {"selected_option": options[value] if value else None}
        else:
            value = values.get(block_id, element.get("initial_value"))
            entry = {"value": value or None}
            if value and not element.get("min_length", 0) <= len(value) <= element.get("max_length", 3000):
                errors[block_id] = "This is too short or too long."
        if not value and not block.get("optional"):
            errors[block_id] = "Please complete this required field."
        state[block_id] = {element["action_id"]: {"type": element["type"]} | entry}
    return state, errors
