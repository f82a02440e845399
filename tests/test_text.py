from cachelet.text import printable


def test_text_that_a_terminal_would_act_on_is_spelled_out():
    assert printable("a\nb\x1b[2J\u202e\u2028\udc80 é") == "a\\nb\\x1b[2J\\u202e\\u2028\\udc80 é"
