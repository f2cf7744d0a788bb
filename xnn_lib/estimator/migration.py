"""Migrate each earlier file format to the next. This works on plain JSON, with no model class."""

import json
import re
from typing import Any

import numpy as np

Document = dict[str, Any]
Tensors = dict[str, np.ndarray]
RENAMED_REASONS = {"": None, "identifier or free text": "mostly_unique"}  # others are unchanged


def migrate_format_1(text: str, tensors: Tensors) -> tuple[str, Tensors]:
    """Return the document and the tensors in format 2."""
    original = json.loads(text, object_hook=_convert_tagged_object)
    class_name = original["class"]
    fitted = original["fitted"]
    # Format 1 used the names of the fitted attributes, with their trailing underscores.
    document = {name.removesuffix("_"): value for name, value in fitted.items()}
    document |= {"class": class_name, "settings": original["settings"]}
    formats = fitted.get("formats_", {})
    formats = dict(formats.get("$dict", formats))
    for column in document["schema"]["columns"]:
        column["special"] = {"$tuple": []}
        column["usual"] = None
        column["levels"] = column["levels"]["$tuple"]
        column["reason"] = RENAMED_REASONS.get(column["reason"], column["reason"])
        column["notation"] = {
            "format": formats.get(column["name"]),
            "percent": 1.0,  # its thresholds were learned with 12% read as 12
            "from_file": "formats_" in fitted,
        }
    if "scorecard" in document:
        _add_scorecard_defaults(document)
    if class_name == "XNNRulesClassifier":
        document["settings"] |= {key: fitted.get(f"{key}_") for key in ("positive", "threshold")}
    if class_name == "InterpreTabNetClassifier":
        document.setdefault("search", None)
        document["settings"]["max_divergence"] = None
    tensors = {_rename_tensor(name): tensor for name, tensor in tensors.items()}
    if tensors:
        document["encoder"] = original["encoder"]
        document["architecture"] = _infer_architecture(class_name, fitted["settings_"], tensors)
    return json.dumps(document), tensors


def migrate_format_2(text: str) -> str:
    """Return the document in format 3."""
    document = json.loads(text)
    for column in document["schema"]["columns"]:
        notation = column["notation"]
        notation["folds_spelling"] = notation.pop("from_file")
        # Format 2 recorded only points as thousands separators; commas were always accepted.
        notation["grouped"] = notation.get("grouped", False) or notation["format"] == "."
        column["special_share"] = None
    if document["class"] in ("TabNetClassifier", "InterpreTabNetClassifier"):
        document["network_kind"] = "strict" if "read_cost" in document["architecture"] else "tabnet"
    return json.dumps(document)


def _add_scorecard_defaults(document: Document) -> None:
    """Add the keys that format 1 lacks. Its models had no slopes, log link or imputation."""
    scorecard = document["scorecard"]
    is_classifier = document["class"] == "XNNRulesClassifier"
    scorecard |= {"fills": [], "link": "logit" if is_classifier else "identity", "floor": False}
    # The file has only the support of each whole rule. Estimate the mean of each subset of its
    # conditions by assuming that they are independent and equally frequent.
    supports = document["rules"]["$frame"][1]["support"]["$array"][1]
    scorecard["means"] = [
        [
            (support / document["n_rows"]) ** (subset.bit_count() / len(rule))
            for subset in range(2 ** len(rule))
        ]
        for rule, support in zip(scorecard["rules"], supports)
    ]
    scorecard |= {"importances": [], "approximate": True}
    document["exposure_name"] = None
    document["settings"]["slopes"] = False
    if not is_classifier:
        document["errors"] = None
        document["settings"]["link"] = "identity"


def _convert_tagged_object(tagged: Document) -> Any:
    """Convert a JSON object of format 1, in which every object was {tag: content}."""
    ((tag, content),) = tagged.items()
    if tag == "dict" and all(isinstance(key, str) and key[:1] != "$" for key, _ in content):
        return dict(content)
    if tag == "schema":
        return dict(zip(["columns", "named"], content))
    if tag == "rule":
        keys = ["column", "operator", "value", "or_missing"]
        return [dict(zip(keys, condition)) for condition in content]
    if tag == "scorecard":
        scorecard = dict(zip(["rules", "outputs", "weights", "baseline"], content))
        return scorecard | {"rules": scorecard["rules"]["$tuple"]}
    return {f"${tag}": content}


def _rename_tensor(name: str) -> str:
    """Renumber a layer: format 1 also counted activations and dropouts, which have no tensors."""
    name = re.sub(r"^mlp\.body\.(\d+)", lambda match: f"mlp.layers.{int(match[1]) // 3}", name)
    pattern = r"^(predictor|picker)\.(\d+)"
    return re.sub(pattern, lambda match: f"{match[1]}.{int(match[2]) // 2}", name)


def _infer_architecture(class_name: str, parameters: Document, tensors: Tensors) -> Document:
    """Combine tensor shapes, the `parameters` at fit time, and the defaults of that release."""
    if class_name == "XNNTabClassifier":
        n_classes, n_features = tensors["weights"].shape
        depth = sum(bool(re.fullmatch(r"mlp\.layers\.\d+\.weight", name)) for name in tensors)
        widths = [tensors[f"mlp.layers.{i}.weight"].shape[2] for i in range(depth)]
        copied = {key: parameters[key] for key in ("members", "bias", "top_k")}
        return {"n_classes": n_classes, "widths": widths, "n_features": n_features, **copied}
    if parameters.get("strict"):
        return {
            "n_classes": len(tensors["predictor.2.bias"]),
            "n_steps": parameters["n_steps"] or 6,
            "read_cost": parameters["read_cost"],
            "predictor_width": 96,
            "picker_width": 64,
        }
    copied_keys = ("n_d", "n_a", "gamma", "n_shared", "n_independent", "virtual_batch_size")
    return {
        "n_classes": len(tensors["head.bias"]),
        "n_steps": parameters["n_steps"] or 4,
        "temperature": parameters.get("temperature"),
        **{key: parameters[key] for key in copied_keys},
    }
