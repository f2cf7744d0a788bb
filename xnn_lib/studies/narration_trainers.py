"""Trainers that fit no model: they narrate recorded masks, or check the paper's narrations."""

import os
import re
from pathlib import Path

import pandas as pd

from xnn_lib.datasets import SOURCES
from xnn_lib.errors import InputError
from xnn_lib.explanations.llm_client import InvalidReplyError
from xnn_lib.explanations.narration import Narration, narrate
from xnn_lib.explanations.prompts import Prompt, build_prompt, list_reply_keys
from xnn_lib.studies.papers import quoted
from xnn_lib.studies.splits import Split
from xnn_lib.studies.study_datasets import get_source_name
from xnn_lib.studies.trainer_registry import FitResult

PAPER_STEP_COUNT = 4


def narrate_masks(
    split: Split, seed: int, language_model: str, salience: dict[str, list]
) -> FitResult:
    """Ask the language model at XNN_LLM_URL to describe the mean masks in `salience`."""
    if not (server_url := os.environ.get("XNN_LLM_URL")):
        raise InputError(f"Set XNN_LLM_URL to the URL of a server that runs {language_model}.")
    dataset = get_source_name(split.dataset)
    prompt = build_prompt(pd.DataFrame(salience), SOURCES[dataset].about, dataset)
    try:
        text = narrate(prompt, language_model, server_url, timeout=300).text
    except InvalidReplyError as error:
        message = str(error)  # a result about that model, and so recorded
        return FitResult(None, lambda: {"error": message})
    return FitResult(None, lambda: {"text": text})


def check_printed_narration(split: Split, seed: int) -> FitResult:
    """Check GPT-4's reply in the paper's section 5.9. Only counts are recorded, never its text."""
    if not (path := os.environ.get("XNN_PAPER_TEXT")):
        raise InputError("Set XNN_PAPER_TEXT to a file with the InterpreTabNet paper's plain text.")
    prompts = quoted("interpretabnet", "section_5_8")
    replies = parse_printed_replies(Path(path).read_text(encoding="utf-8"))
    if len(replies) != len(prompts):
        raise InputError(f"{path} must contain {len(prompts)} GPT-4 replies; got {len(replies)}.")
    dataset = get_source_name(split.dataset)
    salient_by_step = [dict.fromkeys(names.split(";"), 1.0) for names in prompts.loc[dataset]]
    salient_columns = {name for step in salient_by_step for name in step}
    other_columns = [name for name in SOURCES[dataset].columns if name not in salient_columns]
    prompt = Prompt({}, salient_by_step, [*sorted(salient_columns), *other_columns])
    reply = replies[list(prompts.index).index(dataset)]
    return FitResult(None, Narration("GPT-4", reply, prompt).counts)


def parse_printed_replies(paper_text: str) -> list[dict[str, str]]:
    """Parse the replies after the heading of section 5.9. Typesetting made their JSON invalid."""
    section = paper_text.rpartition("Output text from GPT-4")[2]
    section = " ".join(re.sub(r"-\n\s*", "", section).split())  # undo hyphenation and line breaks
    fragments = re.split(r'(?:Mask \d|Aggregate)(?:"| ):', section)[1:]
    values = [fragment.partition("}")[0].strip(' ",') for fragment in fragments]
    keys = list_reply_keys(PAPER_STEP_COUNT)
    reply_starts = range(0, len(values) - PAPER_STEP_COUNT, len(keys))
    return [dict(zip(keys, values[start:])) for start in reply_starts]
