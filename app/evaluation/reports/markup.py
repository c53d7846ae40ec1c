"""HTML and SVG as element trees, so that serialization escapes all text."""

from xml.etree.ElementTree import Element


def build_element(tag: str, /, *content: Element | str, **attributes: str | float) -> Element:
    """Keywords become attributes: `class_` is `class`, and `text_anchor` is `text-anchor`."""
    element = Element(tag)
    for name, value in attributes.items():
        text = value if isinstance(value, str) else f"{value:.5g}"
        element.set(name.rstrip("_").replace("_", "-"), text)
    element.text = "".join(child for child in content if isinstance(child, str))
    element.extend(child for child in content if not isinstance(child, str))
    return element
