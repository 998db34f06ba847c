"""Seeded launch scripts in which everything is known, so that bash can judge the reader."""

import random

NUMBERS, TEXTS, ARRAYS = ("N1", "N2", "N3"), ("T1", "T2", "T3"), ("A1", "A2")
PLAIN = ("a", "b", "yes", "--flag", "--size=4", "7", "x/y.py", "a.b.c", "é", "8B", "1e-4")
SIGNS = ("+", "-", "*", "+", "*", "<", ">=", "==", "!=", "&&", "||", "&", "|", "^")


def script(seed):
    made = _Maker(random.Random(seed))
    start = [f"{name}={made.rng.randint(0, 9)}" for name in NUMBERS]
    start += [f"{name}={made.quoted(plain=True)}" for name in TEXTS]
    start += [f"{name}=()" for name in ARRAYS] + [
        "EMPTY=",
        'f() { local T1="$2"; T2="$T1 $# $N3"; }',
    ]
    body = [made.statement(2) for _ in range(made.rng.randint(3, 10))]
    return "\n".join(["#!/bin/bash", *start, *body, made.launch()]) + "\n"


class _Maker:
    def __init__(self, rng):
        self.rng = rng

    def one(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def some(self, make, least, most, between=" "):
        return between.join(make() for _ in range(self.rng.randint(least, most)))

    def sum(self, depth=2):
        if not depth:
            name = self.one(*NUMBERS)
            return self.one(name, f"${name}", f"${{{name}}}", str(self.rng.randint(0, 12)), "010")
        a, b, c = (self.sum(self.rng.randrange(depth)) for _ in range(3))
        plain = f"{a} {self.one(*SIGNS)} {b}"
        tight = f"{a}{self.one('*', '+', '-')}({b})"
        divided = f"({a}) {self.one('/', '%')} {self.rng.randint(1, 5)}"
        return self.one(
            plain, plain, tight, f"({plain})", divided, f"({a} ? {b} : {c})", f"(-({a})**2)"
        )

    def expansion(self):
        text, array, number = self.one(*TEXTS), self.one(*ARRAYS), self.one(*NUMBERS)
        any_name = self.one(text, number, "UNSET", "EMPTY")
        return self.one(
            *(f"${text}", f"${{{text}}}", f"${{{number}}}", f"${{{array}[@]}}", f"${{{array}[*]}}"),
            *(f"${{{array}[1]}}", f"${{#{array}[@]}}", f"${{#{number}}}", "${EMPTY}"),
            lambda: f"${{{any_name}{self.one(':-', '-', ':+', '+')}{self.default()}}}",
            lambda: f"$(({self.sum()}))",
            lambda: f"${{{text}{self.one('%.*', '##*/', '%%.*', '#a', '//a/b', '/b/', '^^')}}}",
        )

    def default(self):
        return self.one(*PLAIN, "", "two words", '"in quotes"', "$N1", "${T1}", "${UNSET:-3}")

    def quoted(self, plain=False):
        def part():
            text = self.one(*PLAIN, " ", " ", "  ", "\n", " \\\n", '\\"', "'", "#", "(", "\\n")
            return (
                text
                if plain
                else self.one(text, text, lambda: self.expansion() + self.one(" ", "/"))
            )

        return '"' + self.some(part, 0, 4, "") + '"'

    def word(self):
        def part():
            return self.one(
                lambda: self.one(*PLAIN), self.expansion, self.quoted, "'a  $b'", "c\\ d"
            )

        whole = f'"${{{self.one(*ARRAYS)}[@]}}"'
        glued = self.some(lambda: f"${self.one(*NUMBERS)}{self.one(*'/-+.:')}", 2, 3, "")
        return self.one(part, part, part, whole, glued, lambda: self.quoted() + part())

    def condition(self):
        text, number = self.one(*TEXTS), self.one(*NUMBERS)
        return self.one(
            lambda: f'[ "${text}" {self.one("=", "!=")} {self.one(*PLAIN)} ]',
            lambda: f"[ ${number} {self.one('-eq', '-gt', '-le')} {self.rng.randint(0, 9)} ]",
            lambda: f'[ {self.one("-z", "-n", "! -z")} "${self.one(text, "EMPTY")}" ]',
            lambda: (
                f"[[ ${text} == {self.one('a*', '*b*', 'yes', repr('a*'))} || ${number} -lt 4 ]]"
            ),
            lambda: f'[ ${number} -gt 2 -a -n "${text}" ]',
            lambda: f"(( {self.sum()} ))",
            lambda: f"{self.condition()} {self.one('&&', '||')} {self.condition()}",
            *("true", "! true", f"test ${number} -ne 3"),
        )

    def assignment(self):
        text, array, number = self.one(*TEXTS), self.one(*ARRAYS), self.one(*NUMBERS)
        between = self.one(" ", "\n  ", " # note\n  ", " \\\n  ")
        return self.one(
            lambda: f"{self.one('', 'export ')}{text}{self.one('=', '+=')}{self.word()}",
            lambda: f"{text}={self.quoted()}",
            lambda: f"{array}{self.one('=', '+=')}({self.some(self.word, 0, 3, between)})",
            lambda: f"{number}=$(( {self.sum()} ))",
            lambda: f"{number}=${{{self.one(*NUMBERS, 'UNSET')}:-{self.rng.randint(1, 9)}}}",
            lambda: f"{array}[{self.rng.randint(0, 3)}]={self.quoted()}",
            lambda: f"{self.one('', 'N3=4 ')}f {self.some(self.word, 1, 3)}",
            *(f'unset "{array}[0]"', f"{array}=([2]=x y)", f'export "{number}=5"'),
            *(f"(({number}++))", f'let "{number} += 2"', f"({text}=lost)", f": ${{{text}:=set}}"),
        )

    def statement(self, depth):
        def block():
            return self.some(lambda: self.statement(depth - 1), 1, 2, "\n")

        if not depth:
            return self.assignment()
        return self.one(
            *[self.assignment] * 5,
            self.launch,
            "for T3 in {1..3}; do ((N1++)); done",
            "while [ $N2 -gt 0 -a $N2 -lt 5 ]; do N2=$((N2 * 2)); launch $N2; done",
            lambda: f"if {self.condition()}; then\n{block()}\nfi",
            lambda: (
                f"if {self.condition()}\nthen\n{block()}\nelif {self.condition()}; then\n"
                f"{block()}\nelse\n{block()}\nfi"
            ),
            lambda: f"{self.condition()} {self.one('&&', '||')} {self.assignment()}",
            lambda: (
                f"case $N1 in\n1|2|3)\n{block()}\n;;\n[4-6]) {block()}\n;;\n*) {block()}\n;;\nesac"
            ),
            lambda: f"for T3 in {self.some(self.word, 1, 2)}; do\n{self.assignment()}\ndone",
        )

    def launch(self):
        words = self.some(self.word, 1, 5, self.one(" ", " \\\n    "))
        return f"{self.one('', 'X=1 ')}launch {words}{self.one('', ' 2>&1', ' # done', ' | cat')}"
