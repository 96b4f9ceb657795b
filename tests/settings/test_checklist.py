import pytest

from harness.settings.checklist import checklist_tasks


@pytest.mark.parametrize(
    ("text", "prompts"),
    [
        ("# To do\n\n- [ ] A\n- [x] B\n* [ ] C\n\n1. [] D\n- plain", ["A", "C", "D"]),
        ("- [ ] A\n  more\n  - detail\n\nAfterword", ["A\nmore\n- detail"]),
        ("- [ ] A\n\n  ```\n  - [ ] code\n  ```", ["A\n\n```\n- [ ] code\n```"]),
        ("```\n- [ ] code\n```\n<!--\n- [ ] hidden\n-->\n- [x](link)\n- [ ]\n- [ ] A", ["A"]),
        ("- Later\n    - [ ] A\n- [X] Done\n\t- [ ] B", ["A", "B"]),
        ("- [ ] A\n-[ ] B\n-\xa0[\xa0]\xa0C", ["A", "B", "C"]),
        ("> - [ ] A\n>   more", ["A\nmore"]),
        ("-\n  [ ] A\n-\n- [ ] B", ["A", "B"]),
        ("- [ ] A\n  ---\n  more", ["A\n---\nmore"]),
    ],
)
def test_each_unchecked_item_is_a_task(text, prompts):
    assert [task.prompt for task in checklist_tasks(text, "todo.md")] == prompts


def test_an_item_comes_after_its_parts_which_know_of_it():
    whole, part = checklist_tasks("- [ ] Billing\n  - [x] Table\n  - [ ] Routes", "todo.md")
    assert (whole.prompt, whole.after) == ("Billing", ["routes"])
    assert (part.id, part.prompt) == ("routes", "Routes\n\nThis is one part of: Billing")
