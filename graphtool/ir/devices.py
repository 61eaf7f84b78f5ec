"""Device strings, such as `/job:worker/task:1/device:GPU:0`. Any field may be left open."""

import re

Device = dict[str, str]  # The fields that are set, of job, replica, task, type and index.

_PART = re.compile(
    r"/job:(?P<job>\*|[A-Za-z]\w*)"
    r"|/replica:(?P<replica>\*|\d+)"
    r"|/task:(?P<task>\*|\d+)"
    r"|/(?:device:|(?=(?:cpu|gpu|CPU|GPU):))(?P<type>\*|[A-Za-z]\w*)(?::(?P<index>\*|\d+))?",
    re.ASCII,
)


def parse_device(text: str) -> Device | None:
    """None if TensorFlow would reject it."""
    device: Device = {}
    position = 1 if text == "/" else 0
    while position < len(text):
        if not (part := _PART.match(text, position)):
            return None
        position = part.end()
        for field, value in part.groupdict().items():
            if value and value != "*":
                device[field] = str(int(value)) if value.isdigit() else value
    if device.get("type") in ("cpu", "gpu"):
        device["type"] = device["type"].upper()
    return device


def device_text(device: Device) -> str:
    text = "".join(f"/{key}:{device[key]}" for key in ("job", "replica", "task") if key in device)
    if "type" in device or "index" in device:
        text += f"/device:{device.get('type', '*')}:{device.get('index', '*')}"
    return text


def normalize_device(text: str) -> str:
    device = parse_device(text)
    return text if device is None else device_text(device)


def fill_device(text: str, defaults: str) -> str:
    """A device with its open fields taken from another."""
    if not text or not defaults:
        return text or defaults
    device, more = parse_device(text), parse_device(defaults)
    if device is None or more is None or more.keys() <= device.keys():
        return text
    return device_text(more | device)
