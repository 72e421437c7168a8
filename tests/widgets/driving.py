"""Work the panels as the browser does, and read what it would be sent."""

import numpy as np
import pandas as pd


def walk(parts):
    for part in parts:
        if isinstance(part, dict):
            yield part
            cells = [cell for row in part["rows"] for cell in row] if part["kind"] == "grid" else []
            yield from walk([*part.get("parts", []), *part.get("for_marked", []), *cells])


def parts_of(pane):
    pane.state.wait()
    return list(walk(pane.sheet.page["parts"]))


def part(pane, key):
    return next((one for one in parts_of(pane) if one.get("key") == key), None)


def text_of(pane):
    """All text, with the rows of facts."""
    texts = [one["text"] for one in parts_of(pane) if "text" in one]
    rows = [row for one in parts_of(pane) if one["kind"] == "grid" for row in one["rows"]]
    return "\n".join([*texts, *(": ".join(row) for row in rows if all(isinstance(cell, str) for cell in row))])


def enter(pane, entries):
    """Type or choose, in order."""
    for key, value in entries.items():
        field = part(pane, key)
        assert field, f"{key} is not among {list(pane.controls)}"
        assert value in field.get("options", [value])
        pane.receive(key, value)
    pane.state.wait()


def press(pane, key, error=""):
    """Press a button, check the error that it gives or that it gives none, and return the message."""
    pane.state.wait()
    assert key in pane.controls, f"{key} is not among {list(pane.controls)}: {text_of(pane)}"
    assert not pane.controls[key].lacks
    pane.receive(key)
    pane.state.wait()
    assert error in pane.state.error if error else not pane.state.error, pane.state.error
    return pane.state.message


def table_of(pane, key):
    pane.state.wait()
    packed = pane.sheet.tables[key]
    columns = {}
    for column in packed["columns"]:
        if "numbers" in column:
            columns[column["name"]] = np.frombuffer(column["numbers"])
        else:
            columns[column["name"]] = np.array(column["texts"], object)[np.frombuffer(column["codes"], np.int32)]
    return pd.DataFrame(columns, packed["ids"])


def page(bench, title):
    return bench.turn_to("Data").turn_to(title)
