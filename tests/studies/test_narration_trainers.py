from xnn_lib.studies.narration_trainers import parse_printed_replies


def test_parse_printed_replies_handles_typeset_text():
    text = """Output: {"Mask 0": "a prompt's example"} 5.9 Output text from GPT-4
        Table (Mask 0 : a", "Mask 1": "Devi-
        ce". "Mask 2": "c (masks 0 and 1)", "Mask 3": "d", "Aggregate": "e" } Next table"""
    (reply,) = parse_printed_replies(text)
    assert list(reply.values()) == ["a", 'Device".', "c (masks 0 and 1)", "d", "e"]
