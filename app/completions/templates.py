"""Reads a prompt that was written by hand in a well-known chat template back into its turns."""

import re

_ROLES = {
    "system": "system",
    "developer": "system",
    "[system_prompt]": "system",
    "assistant": "assistant",
    "model": "assistant",
    "[/inst]": "assistant",
}

# For each template, what opens a turn and names its speaker, and the marks that may close one, the outermost first.
_TEMPLATES = [
    (re.compile(opening), closing.split())
    for opening, closing in (
        (r"<\|im_start\|>(\w+)\n?", "<|im_end|>"),  # ChatML: Qwen, Hermes, Yi
        (r"<\|start_header_id\|>(\w+)<\|end_header_id\|>\n{0,2}", "<|end_of_text|> <|eot_id|> <|eom_id|>"),  # Llama 3
        (r"<\|header_start\|>(\w+)<\|header_end\|>\n{0,2}", "<|eot|> <|eom|>"),  # Llama 4
        (r"(\[/?INST\]|\[SYSTEM_PROMPT\]) ?", "<s> </s> [/SYSTEM_PROMPT]"),  # Llama 2, Mistral, Mixtral
        (r"<start_of_turn>(\w+)\n?", "<end_of_turn>"),  # Gemma
        (r"<\|(system|user|assistant)\|>\n?", "</s> <|end|>"),  # Zephyr, Phi, GLM
        (r"<｜(User|Assistant|begin▁of▁sentence)｜>", "<｜end▁of▁sentence｜>"),  # DeepSeek
        (r"<\|im_(?:system|user|assistant)\|>(\w+)<\|im_middle\|>", "<|im_end|>"),  # Kimi
        (r"<\|start\|>(\w+)(?:<\|channel\|>final)?(?:<\|message\|>)?", "<|end|> <|return|>"),  # gpt-oss
    )
]
_START = re.compile(r"\s*(?:<s>|<bos>|<\|begin_of_text\|>|\[gMASK\]<sop>)?\s*")
_LLAMA_2_SYSTEM = re.compile(r"\s*<<SYS>>(.*?)<</SYS>>(.*)", re.DOTALL)
_OLD_TRACE = "<|channel|>analysis"  # gpt-oss writes its thinking as a turn of its own
_THINKING_SWITCH = re.compile(r"(?:\s|</?think>)*+")


def turns_of(prompt: str) -> list[tuple[str, str]]:
    """Roles and texts. A prompt that does not open with a template's markup is one turn of the user's, unchanged.

    If the last turn is the assistant's, its text is the start of the answer.
    """
    text = prompt[start.end() :] if (start := _START.match(prompt)) else prompt
    for opening, closing in _TEMPLATES:
        if opening.match(text):
            pieces = opening.split(text)
            spoken = zip(pieces[1::2], pieces[2::2], strict=True)
            turns = [(_role(who), _unclosed(said, closing)) for who, said in spoken if not said.startswith(_OLD_TRACE)]
            return (turns and _tidied(turns)) or [("user", prompt)]
    return [("user", prompt)]


def _role(speaker: str) -> str:
    return "system" if speaker == "begin▁of▁sentence" else _ROLES.get(speaker.lower(), "user")


def _unclosed(said: str, marks: list[str]) -> str:
    """A mark closes a turn only at its end: inside one, `<s>` may be the user's HTML."""
    for mark in marks:
        if (bare := said.rstrip()).endswith(mark):
            said = bare.removesuffix(mark)
    return said


def _tidied(turns: list[tuple[str, str]]) -> list[tuple[str, str]]:
    if turns[0][0] == "user" and (both := _LLAMA_2_SYSTEM.match(turns[0][1])):
        turns = [("system", both[1]), ("user", both[2]), *turns[1:]]
    *earlier, (role, last) = turns
    tidy = [(role, text.strip()) for role, text in earlier]
    if role != "assistant" or not _THINKING_SWITCH.fullmatch(last):
        tidy.append((role, last if role == "assistant" else last.strip()))
    return [turn for turn in tidy if turn[1]]
