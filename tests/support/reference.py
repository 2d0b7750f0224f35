"""Writes the table of settings in the manual: python -m tests.support.reference"""

from pathlib import Path

from stream.settings import SECRETS, Settings

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"


def row(name, field):
    default = f"`{field.default}`" if field.default and not field.default_factory else ""
    secret = f". A secret: `{name}_file` names a file that holds it" * (name in SECRETS)
    meaning = field.description.replace("|", r"\|")
    return f"| `{name.rstrip('_')}` | {default} | {meaning}{secret} |\n"


def page():
    text = PAGE.read_text().partition("\n## ")[0]
    for group in reversed(Settings.__bases__):
        if rows := "".join(row(*each) for each in group.model_fields.items()):
            title = group.__name__.removesuffix("Settings")
            text += f"\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n{rows}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
