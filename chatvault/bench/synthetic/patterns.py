"""The shapes of sentences, code and tool output. `<name>` is a slot that `text.Author` fills; early ones are common."""

import random

PYTHON = [
    "        <snake> = <name>.<snake>(<name>)",
    "",
    "    def <snake>(self, <noun>: <Type>, <snake>: str | None = None) -> <Type>:",
    "        if <snake> is not None:",
    "            return <name>",
    "        else:",
    "        # <Verb> <det> <noun> <prep> <det> <adj> <nouns>",
    "            <snake>=<name>.<noun>,",
    "        )",
    "            if i < len(<name>) - 1 and not <name>[i]:",
    "        self.<snake> = <snake>",
    "        for <noun> in self.<nouns>:",
    '        """<Verb> the <noun> <conj> <verb> <det> <adj> <noun>."""',
    '        assert <name>["<snake>"] == <number>',
    "from <noun>.<nouns> import <Type>, <snake>",
    '            raise <Type>Error(f"<adj> <noun>: {<snake>}")',
    "\nclass <Type>(<Type>):",
    "        try:\n            <name> = await self.<snake>(<snake>)\n        except <Type>Error as error:",
    '            logger.warning("Failed to <verb> <noun> %s", <name>)',
    "<CONSTANT> = <number>",
    "        <nouns> = [<name>.<snake> for <name> in <snake> if <name>.<adj>]",
    '                "<snake>": "<noun>-<noun>",',
    '        with open(<snake>, encoding="utf-8") as file:',
    '        <noun>_id = "<uuid>"',
]

TYPESCRIPT = [
    "      const <camel> = <name>.<camel>(<name>);",
    "    }",
    "",
    "    if (!<camel> || <name>.<nouns>.length === <number>) {",
    "        return <camel>;",
    "      this.<camel> = <camel>;",
    "    // <Verb> <det> <noun> <conj> <who> <aux> <verb> the <nouns>",
    "          <camel>: <name>.<noun>,",
    "      });",
    "    for (let i = 0; i < <name>.length; i++) {",
    "export async function <camel>(<noun>: <Type>, <name>: string): Promise<<Type>[]> {",
    "import { <Type>, <camel> } from '../<nouns>/<noun>';",
    '            <div className="<noun>-<noun> <adj>" onClick={<camel>}>',
    "            </div>",
    "      expect(<name>.<camel>).toEqual(<number>);",
    "  it('<verbs> <det> <adj> <noun>', async () => {",
    "    } catch (error) {\n      console.error('Could not <verb> <noun>:', error);",
    "export interface <Type> {\n  <camel>?: number;\n  <noun>: <Type>;\n}",
    "  const [<noun>, <camel>] = useState<<Type> | null>(null);",
    "      await Promise.all(<nouns>.map((<name>) => <camel>(<name>, <CONSTANT>)));",
    "  color: '#<hex>', // <symbol> <adj> <noun>",
]

GO = [
    "\t<camel>, err := <name>.<Type>(ctx, <camel>)",
    "\t}",
    "\tif n, ok := <name>[<name>]; ok && n > 0 {",
    "",
    '\tif err != nil {\n\t\treturn nil, fmt.Errorf("<verb> <noun>: %w", err)\n\t}',
    "// <Type> <verbs> <det> <noun> <prep> the <adj> <nouns>.",
    "func (s *<Type>) <Type>(ctx context.Context, <camel> string) (*<Type>, error) {",
    "\t\t<Type>:    <name>.<camel>,",
    "\treturn <camel>, nil\n}",
    "\tfor _, <noun> := range s.<nouns> {",
    "\t\t<nouns> = append(<nouns>, <camel>)",
    '\t<Type>    int64    `json:"<snake>,omitempty"`',
    '\t\tt.Fatalf("<adj> <noun>: got %v, want <number>", <name>)',
    "type <Type> struct {",
    "\ts.mu.Lock()\n\tdefer s.mu.Unlock()",
]

OUTPUT = [
    "tests/<nouns>/test_<noun>.py::test_<snake> PASSED                    [ <number>%]",
    "<time> INFO  [<noun>.<snake>] <verbed> <number> <nouns> in <number>ms",
    "-rw-r--r--   1 dev  staff   <number> <time> <snake>.json",
    "<hex> <Verb> <det> <noun> <prep> <adj> <nouns> (#<number>)",
    "        modified:   <path>",
    "  ✓ <verbs> <det> <adj> <noun> (<number> ms)",
    "",
    '    "<camel>": "<adj> <noun>",',
    "<path>:<number>:<number>: warning: <adj> <noun> '<camel>' <be> <adv> <verbed>",
    "<time> DEBUG <noun>_id=<uuid> <snake>=<number> status=<verbed>",
    " <path>    | <number> ++++++----",
    "GET /api/v1/<nouns>/<number>?<noun>=<noun> 200 <number>.<number> ms",
    "+ <noun>-<noun>@<number>.<number>.<number>",
    "commit <sha>",
    "│ <snake>          │ <number>    │ <verbed>     │",
    "--------------------------------------------------------------------------------",
]

MATCHES = [f"<path>:<number>:{line}" for line in PYTHON[:5] + TYPESCRIPT[:9] if "<" in line]

COMMANDS = [
    "git status --short && git diff --stat <path>",
    "ls -la src/<nouns>",
    "git log --oneline -<number> -- <path>",
    'grep -rn "<camel>" src/<nouns> | head -<number>',
    "npm run <verb> -- --<noun>=<adj> 2>&1 | tail -<number>",
    'git add <path> && git commit -m "<Verb> <det> <noun> <prep> <nouns>"',
    "curl -s http://localhost:<number>/api/v1/<nouns>/<uuid> | jq .<camel>",
    "docker compose logs <noun> --tail <number>",
    "python -m <noun>.<snake> --<noun> <number>",
]

TEST_COMMANDS = [
    "python -m pytest tests/test_<snake>.py -x -q",
    "npm test -- <noun>.test.ts",
    "go test ./<nouns>/... -run Test<Type>",
    "make <verb>-<nouns>",
]

FRAMES = [
    '  File "<path>", line <number>, in <snake>\n    <name> = self.<snake>(<name>)',
    "    at <Type>.<camel> (<path>:<number>:<number>)",
    '  File "/usr/lib/python3.12/site-packages/<noun>/<nouns>.py", line <number>, in <verb>\n    return <snake>(*args)',
    "    at async <camel> (node_modules/<noun>/dist/index.js:<number>:<number>)",
]

ERRORS = [
    "AssertionError: expected <number> <nouns>, got <number>",
    "TypeError: Cannot read properties of undefined (reading '<camel>')",
    "AttributeError: '<Type>' object has no attribute '<snake>'",
    "KeyError: '<snake>'",
    "ModuleNotFoundError: No module named '<noun>'",
    "Error: connect ECONNREFUSED 127.0.0.1:<number>",
    "<Type>Error: could not <verb> <noun> <uuid>",
    "FileNotFoundError: [Errno 2] No such file or directory: '<path>'",
    "panic: runtime error: invalid memory address 0x<hex> in <camel>",
]

_THINGS = [
    *["<det> <noun>"] * 4,
    *["the <noun> <noun>", "<det> <adj> <noun>", "the <nouns>", "<adj> <nouns>"] * 2,
    *["`<camel>`", "`<snake>()`", "`<path>`", "<number> <nouns>", "it", "all <nouns>", "the **<adj> <noun>**"],
    *["the <noun> of the <noun>", "<Type>"],
]
_CLAUSES = [
    "<who> <aux> <verb> @",
    "@ <verbs> @",
    "@ <be> <adv> <verbed>",
    "let me <verb> @",
    "we need to <verb> @",
    "@ <be> <adj>",
    "<who> <adv> <verbed> @",
    "<verb> @ by <verbing> @",
    "there are <adj> <nouns> that <verb> @",
    "I'll <verb> @ to <verb> @",
    "@ has been <verbed>",
    "the <nouns> are <verbing> @",
    "how do I <verb> @",
    "make sure that @ <aux> be <verbed>",
    "I can see why they have <verbed> more than @",
]
# For each script: what stands between words, a comma, and the ends of a sentence.
_PUNCTUATION = {
    "chinese": ("", "，", ["。", "。", "。", "？", "吗？", "："]),
    "japanese": ("", "、", ["します。", "です。", "しました。", "ください。", "ですか？", "ません。"]),
    "russian": (" ", ",", [". ", ". ", ". ", "? ", ": "]),
}


def sentences(script: str) -> list[str]:
    """Many shapes of sentence, each ending in the space that follows it."""
    rng = random.Random(3)
    return [_english_sentence(rng) if script == "latin" else _foreign_sentence(rng, script) for _ in range(1500)]


def titles(script: str) -> list[str]:
    if script == "latin":
        return ["<Verb> <adj> <noun> <prep> <noun> <nouns>", "<Verb> the <noun> <noun>", "<Type> <noun> <verbing>"]
    return [_PUNCTUATION[script][0].join(["<word>", "<link>", "<word>", "<word>"])]


def _english_sentence(rng: random.Random) -> str:
    # A grammar, however crude, keeps some common words apart and others together, as phrase search finds them.
    clauses = [rng.choice(_CLAUSES) + rng.choice(["", " <prep> @"]) for _ in range(rng.choice([1, 1, 2, 2, 3]))]
    first, *rest = rng.choice([" <conj> ", ", <conj> "]).join(clauses).split("@")
    body = first + "".join(rng.choice(_THINGS) + part for part in rest)
    if body.startswith("<det>"):
        body = "The" + body.removeprefix("<det>")
    elif body.startswith("<"):
        body = "<opener> " + body
    end = rng.choices([". ", ".\n\n", ":\n- ", "? ", " <symbol> ", ".\n\n## <Verb> <nouns>\n\n"], [24, 6, 4, 2, 1, 1])
    return body[0].upper() + body[1:] + end[0]


def _foreign_sentence(rng: random.Random, script: str) -> str:
    space, comma, ends = _PUNCTUATION[script]
    groups = ["<word> <link>", "<word>", "<word> <word> <link>", "<word>" + comma, "`<camel>` <link>", "<number>"]
    body = " ".join([*rng.choices(groups, [20, 10, 6, 5, 1, 1], k=rng.randint(2, 9)), "<word>"])
    opening = "<Word> " if script == "russian" else ""
    return opening + body.replace(" ", space) + rng.choice(ends) + rng.choice(["", "", "", "\n\n"])
