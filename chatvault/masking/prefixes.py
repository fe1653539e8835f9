"""The public beginnings by which tokens are known. A table, since a pattern of them all is slow to compile."""

import re

# These begin nothing but tokens.
CERTAIN = (
    b"sk-ant-api03- sk-ant-admin01- sk-ant-oat01- sk-ant-ort01- sk-ant-sid01- sk-ant- "  # Anthropic
    b"sk-proj- sk-svcacct- sk-admin- sk-or-v1- sk-lf- "  # OpenAI, OpenRouter, Langfuse
    b"gsk_ pplx- nvapi- tvly- pcsk_ lsv2_pt_ lsv2_sk_ "  # Groq, Perplexity, NVIDIA, Tavily, Pinecone, LangSmith
    b"ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ "
    b"glpat- gldt- glrt- glptt- glcbt- gloas- glsoat- glagent- glft- glimt- GR1348941 "  # GitLab
    b"ATATT ATCTT ATBB "  # Atlassian, Bitbucket
    b"xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xoxd- xapp- "  # Slack
    b"sk_live_ sk_test_ rk_live_ rk_test_ whsec_ sq0atp- sq0csp- "  # Stripe, Square
    b"shpat_ shpss_ shpca_ shppa_ "  # Shopify
    b"AKIA ABSK AIza GOCSPX- ya29. ya29.c. LTAI "  # AWS, Bedrock, Google, Alibaba
    b"dop_v1_ doo_v1_ dor_v1_ HRKU- nfp_ fo1_ fm2_ "  # DigitalOcean, Heroku, Netlify, Fly
    b"sbp_ sb_secret_ pscale_tkn_ pscale_pw_ pscale_oauth_ "  # Supabase, PlanetScale
    b"dckr_pat_ dckr_oat_ rubygems_ AKCp "  # Docker, RubyGems, Artifactory
    b"hvs. hvb. dp.pt. dp.st. dp.ct. dp.sa. .atlasv1. AGE-SECRET-KEY- "  # Vault, Doppler, Terraform, age
    b"tskey-auth- tskey-api- tskey-client- sha256~ "  # Tailscale, OpenShift
    b"glsa_ glc_ sntrys_ sntryu_ NRAK- PMAK- sqp_ squ_ sqa_ "  # Grafana, Sentry, New Relic, Postman, Sonar
    b"lin_api_ ntn_ figd_ xkeysib- pat-na1- pat-eu1- "  # Linear, Notion, Figma, Brevo, HubSpot
    b"cvt_ "  # chatvault
    b"eyJ"  # JWTs
).split()
# These also begin ordinary names, so what follows has to look random.
DOUBTFUL = (
    b"sk- sk_ csk- xai- r8_ hf_ fw_ "  # OpenAI and its imitators, Cerebras, xAI, Replicate, Hugging Face, Fireworks
    b"npm_ pypi- pul- ops_ dapi ASIA "  # npm, PyPI, Pulumi, 1Password, Databricks, AWS
    b"SG. re_ key- secret_ 1// 8Q~"  # SendGrid, Resend, Mailgun, Notion, Google, Azure
).split()
# Private keys without their BEGIN line: OpenSSH, DER, and PEM encoded once more.
KEY_STARTS = b"b3BlbnNzaC1rZXktdjE MII MIG MHcCAQEE MC4CAQAw LS0tLS1CRUdJTi".split()

# A prefix's first word, if a sign ends it; or else how the token's first word begins.
_FIRSTS = [re.split(rb"\b", prefix.lstrip(b"."))[1:3] for prefix in CERTAIN + DOUBTFUL + KEY_STARTS]
FIRST_WORDS = frozenset(word for word, sign in _FIRSTS if sign) - {b"1", b"key", b"sha256"}
WORD_STARTS = tuple(word for word, sign in _FIRSTS if not sign)

_BY_HEAD: dict[bytes, list[bytes]] = {}
for _prefix in sorted(CERTAIN + DOUBTFUL + KEY_STARTS, key=len, reverse=True):
    _BY_HEAD.setdefault(_prefix[:3], []).append(_prefix)
# A sign ends a run, so these are found from the run that follows them.
_SIGNED = tuple(prefix for prefix in CERTAIN + DOUBTFUL if prefix[-1] in b".~/")
_SIGNED_ENDS = frozenset(prefix[-2:] for prefix in _SIGNED)
_ESCAPES = frozenset((b"\\", b"%", b"[", b";"))
_TELLING = frozenset(b".~/:\\%[;")


def prefix_at(data: bytes, at: int) -> bytes:
    """The longest known prefix that starts here, or nothing."""
    for prefix in _BY_HEAD.get(data[at : at + 3], ()):
        if data.startswith(prefix, at):
            return prefix
    return b""


def token_start(data: bytes, run: int) -> int:
    """Where the token that a run of letters, digits, `_` and `-` belongs to would start, or -1."""
    if run and data[run - 1] in _TELLING:
        if data[run - 2 : run] in _SIGNED_ENDS and data.endswith(_SIGNED, 0, run):
            return run - next(len(prefix) for prefix in _SIGNED if data.endswith(prefix, 0, run))
        sign = data[run - 1 : run]
        if sign == b":" and data.startswith(b"AA", run) and data[max(run - 9, 0) : run - 1].isdigit():
            return run  # Telegram has the bot's number in place of a prefix.
        if sign in _ESCAPES:
            run += _escape_length(sign, data[run : run + 4])
    head = data[run : run + 3]
    if head in _BY_HEAD:
        return run if prefix_at(data, run) else -1
    if head[:1].isdigit() and data[max(run - 1, 0) : run] in b"\n":
        # `grep -n` puts a number and a dash before each line of context.
        number, dash, _ = data[run : run + 7].partition(b"-")
        return run + len(number) + 1 if dash and number.isdigit() and prefix_at(data, run + len(number) + 1) else -1
    # A diff's sign, or Markdown's emphasis. After a mask, it is the middle of a run that has been judged.
    is_signed = head and head[0] in b"-_" and prefix_at(data, run + 1) and not data.endswith(b"*", 0, run)
    return run + 1 if is_signed else -1


def _escape_length(sign: bytes, rest: bytes) -> int:
    """How much of a run belongs to an escape of JSON or a URL, or to a terminal's colour code."""
    if sign == b"\\":
        return 5 if rest.startswith(b"u") else rest.startswith((b"n", b"r", b"t"))
    if sign == b"%":
        return 2
    return rest.find(b"m") + 1 if rest[:1].isdigit() else 0
