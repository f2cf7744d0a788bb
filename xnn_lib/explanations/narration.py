"""Describe masks in prose, with a template or a language model, and check the description."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from xnn_lib.explanations.llm_client import fetch_narration
from xnn_lib.explanations.prompts import Prompt, quote_name

TEMPLATE_AUTHOR = "a template (no language model)"


@dataclass(frozen=True)
class Narration:
    """A text for each mask and a summary of all masks, with three checks of their content.

    The checks match column names and words. They do not recognize a paraphrase.

    Attributes:
        author (str): The language model's name, or "a template (no language model)".
        text (dict[str, str]): The texts, under the keys "Mask 0", "Mask 1", ... and "Aggregate".
        prompt (Prompt): The prompt that was answered.
    """

    author: str
    text: dict[str, str]
    prompt: Prompt

    def ungrounded(self) -> pd.DataFrame:
        """Find the mentions of columns that are not salient in the mask being described.

        Returns:
            pandas.DataFrame: The `mask`, `column` and `sentence` of each mention.
        """
        salient_in_any_step = {name for step in self.prompt.salient for name in step}
        rows = []
        for key, salient in zip(self.prompt.keys, [*self.prompt.salient, salient_in_any_step]):
            for sentence in _split_sentences(self.text[key]):
                mentioned = _find_mentioned_columns(sentence, self.prompt.columns, salient)
                rows += [(key, name, sentence) for name in mentioned if name not in salient]
        return pd.DataFrame(rows, columns=["mask", "column", "sentence"])

    def omitted(self) -> pd.DataFrame:
        """Find the salient columns that their mask's text never mentions.

        Returns:
            pandas.DataFrame: The `mask` and `column` of each omission.
        """
        rows = []
        for key, salient in zip(self.prompt.keys, self.prompt.salient):
            mentioned = _find_mentioned_columns(self.text[key], self.prompt.columns, salient)
            rows += [(key, name) for name in salient if name not in mentioned]
        return pd.DataFrame(rows, columns=["mask", "column"])

    def repeated(self) -> pd.DataFrame:
        """Find repeated phrases, and texts that are reused for a mask with other salient columns.

        Returns:
            pandas.DataFrame: The `mask` and `phrase` of each repetition.
        """
        rows = []
        first_uses: dict[str, tuple[str, set[str] | None]] = {}
        for key, salient in zip(self.prompt.keys, [*map(set, self.prompt.salient), None]):
            text = self.text[key]
            rows += [(key, phrase) for phrase in _find_repeated_phrases(text, self.prompt.columns)]
            first_key, first_salient = first_uses.setdefault(text, (key, salient))
            if first_salient != salient:
                rows.append((key, f"all of {first_key}"))
        return pd.DataFrame(rows, columns=["mask", "phrase"])

    def counts(self) -> dict[str, int]:
        """Count the salient columns of all masks, and the findings of each check.

        Returns:
            dict[str, int]: The counts `salient`, `omitted`, `ungrounded` and `repeated`.
        """
        return {
            "salient": sum(map(len, self.prompt.salient)),
            "omitted": len(self.omitted()),
            "ungrounded": len(self.ungrounded()),
            "repeated": len(self.repeated()),
        }

    def to_frame(self) -> pd.DataFrame:
        """Tabulate each text beside the findings of the checks.

        Returns:
            pandas.DataFrame: A row for each key of `text`, with the text and a column per check.
        """
        table = pd.DataFrame({f"Written by {self.author}": self.text})
        checks = {
            "Named but not salient": self.ungrounded(),
            "Salient but not named": self.omitted(),
            "Said twice": self.repeated(),
        }
        for title, findings in checks.items():
            by_mask = findings.iloc[:, 1].groupby(findings["mask"]).unique().map(", ".join)
            table[title] = by_mask.reindex(table.index).fillna("")
        return table

    def __str__(self) -> str:
        lines = (f"{key}: {text}" for key, text in self.text.items())
        return "\n".join([f"Written by {self.author}", *lines])


def narrate(
    prompt: Prompt,
    model: str = "",
    base_url: str = "",
    api_key: str | None = None,
    timeout: float = 60,
) -> Narration:
    """Describe a model's masks in prose.

    >>> import pandas as pd
    >>> from xnn_lib.explanations.narration import narrate
    >>> from xnn_lib.explanations.prompts import build_prompt
    >>> salience = pd.DataFrame({"age": [0.9, 0.1], "job": [0.1, 0.9]})
    >>> narrate(build_prompt(salience, "who will leave")).text["Mask 1"]
    'Of its attention at this step, the model gives 90% to "job".'

    Args:
        prompt (Prompt): The result of `build_prompt`.
        model (str): The name of a language model. If it is empty, a template writes the text and
            no request is sent.
        base_url (str): The URL of an OpenAI-compatible server, which receives nothing from the
            `OPENAI_*` variables. If it is empty, the request goes to OpenAI. Redirects are not
            followed.
        api_key (str | None): None reads XNN_API_KEY if `base_url` is given, and otherwise
            OPENAI_API_KEY.
        timeout (float): The limit in seconds for the whole request, including its one retry.

    Returns:
        Narration: The texts and their checks.

    Raises:
        InputError: If the request fails or the reply is invalid; or if `base_url` is empty while
            there is no API key or OPENAI_BASE_URL names another server.
    """
    if not model:
        return Narration(TEMPLATE_AUTHOR, _fill_template(prompt), prompt)
    return Narration(model, fetch_narration(prompt, model, base_url, api_key, timeout), prompt)


def _fill_template(prompt: Prompt) -> dict[str, str]:
    """Return a text for each of `prompt.keys`. Recorded studies depend on the exact wording."""
    totals = pd.DataFrame(prompt.salient).sum().sort_values(ascending=False, kind="stable")
    summary = "The model reads no column."
    if len(totals):
        summary = f"Over all steps, the model attends most to {quote_name(totals.index[0])}."
        summary += f" Of the {len(prompt.columns)} columns, {len(totals)} stand out in some step."
    return dict(zip(prompt.keys, [*map(_describe_step, prompt.salient), summary]))


def _describe_step(salient: dict[str, float]) -> str:
    if not salient:
        return "The model never takes this step."
    *others, last = (f"{value:.0%} to {quote_name(name)}" for name, value in salient.items())
    listing = f"{', '.join(others)} and {last}" if others else last
    return f"Of its attention at this step, the model gives {listing}."


def _find_mentioned_columns(text: str, columns: list[str], preferred: Collection[str]) -> list[str]:
    """Match longer names first, so that "education-num" does not also mention `education`.

    Among names of equal length, those in `preferred` are matched first.
    """
    mentioned = []
    for name in sorted(columns, key=lambda name: (-len(name), name not in preferred)):
        # The name's words may have any separators, an "of" between them, or a plural ending.
        pattern = r"[-_\s]*(?:of )?".join(map(re.escape, _split_name(name)))
        if len(name) > 2:  # a shorter name matches exactly, or A would match "a" and "as"
            pattern = f"(?i:{pattern}s?)"
        text, match_count = re.subn(rf"(?<!\w){pattern}(?!\w)", " ", text)
        if match_count and name.strip():
            mentioned.append(name)
    return mentioned


def _find_repeated_phrases(text: str, columns: list[str]) -> list[str]:
    """Return the sentences that repeat, and the bigrams that repeat within a sentence.

    Bigrams that contain a stop word or a word of a column's name are ignored.
    """
    ignored = ENGLISH_STOP_WORDS | {word.lower() for name in columns for word in _split_name(name)}
    sentence_counts = Counter(_split_sentences(text))
    phrases = [sentence for sentence, count in sentence_counts.items() if count > 1]
    for sentence in sentence_counts:
        tokens = re.findall(r"\w+|[^\w\s]", sentence.lower())
        for bigram, count in Counter(pairwise(tokens)).items():
            if count > 1 and ignored.isdisjoint(bigram) and "".join(bigram).isalpha():
                phrases.append(" ".join(bigram))
    return phrases


def _split_sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+(?=[A-Z])", text)


def _split_name(name: str) -> list[str]:
    """Split a column name into words, at separators and camelCase boundaries."""
    return re.split(r"[-_\s]+|(?<=[a-z])(?=[A-Z])", name.strip())
