"""What an import did."""

from msgspec import Struct
from msgspec.structs import replace

from chatvault.masking import mask_text

MAX_LISTED = 1000


class Remark(Struct, omit_defaults=True):
    file: str
    reason: str
    record: int | None = None  # counted from 1
    title: str | None = None

    def masked(self) -> "Remark":
        return replace(self, reason=mask_text(self.reason), title=self.title and mask_text(self.title))


class Summary(Struct, rename="camel"):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: int = 0
    forgotten: int = 0  # left out because of the forget list or an excluded project
    formats: dict[str, int] = {}  # conversations added, updated, unchanged or forgotten
    images_without_bytes: int = 0
    skipped_records: list[Remark] = []  # the first `MAX_LISTED`
    warning_count: int = 0
    warnings: list[Remark] = []  # likewise
    unreadable_files: list[Remark] = []
    ignored_files: list[str] = []  # JSON or HTML that holds no conversations

    def skip(self, remark: Remark) -> None:
        self.skipped += 1
        if len(self.skipped_records) < MAX_LISTED:
            self.skipped_records.append(remark.masked())

    def warn(self, remark: Remark) -> None:
        self.warning_count += 1
        if len(self.warnings) < MAX_LISTED:
            self.warnings.append(remark.masked())
