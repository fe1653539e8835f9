"""The tools of Cline and Roo Code."""

from chatvault.model import Action
from chatvault.sources.agent_tools import Tools

_NAMES = {
    Action.READ: "read_file read_files",
    Action.EDIT: "editor replace_in_file apply_diff apply_patch insert_content search_and_replace search_replace"
    " edit_file edit",
    Action.CREATE: "write_to_file new_rule",
    Action.RUN: "execute_command run_commands bash",
    Action.SEARCH: "search_files list_files list_code_definition_names codebase_search search_codebase web_search",
}
_OTHERS = (
    "use_mcp_tool access_mcp_resource browser_action web_fetch new_task switch_mode fetch_instructions update_todo_list"
    " run_slash_command generate_image load_mcp_documentation condense summarize_task report_bug focus_chain use_skill"
)

TOOLS = Tools(
    {name: action for action, names in _NAMES.items() for name in names.split()},
    path_keys=("path", "file_path", "absolutePath", "target_file"),
    replacement_keys=(("old_text", "new_text"), ("old_string", "new_string"), ("search", "replace")),
)
# Calls of these are the model's words to the person.
SPEAKING_TOOLS = frozenset(
    {"attempt_completion", "ask_followup_question", "plan_mode_respond", "plan_mode_response", "act_mode_respond"}
)
ALL_TOOLS = frozenset({*TOOLS.actions, *_OTHERS.split(), *SPEAKING_TOOLS})
