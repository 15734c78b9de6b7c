import pytest

from nod.errors import SetupError
from workers.instructions import check_instructions, ignored_files, read_skill, skills, standing_instructions

SKILL = "\ufeff---\r\nname: disk\r\ndescription: >\r\n  A full\r\n  disk.\r\nallowed-tools: wipe\r\n---\r\nRun df.\r\n"


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode())


def test_the_team_then_the_channel_then_the_skills(tmp_path):
    assert standing_instructions(tmp_path, "C1") == ""
    write(tmp_path, "AGENTS.md", "Be brief. ghp_" + "a" * 36)
    write(tmp_path, "channels/c1.MD", "Production.")
    write(tmp_path, "skills/disk/SKILL.md", SKILL)
    check_instructions(tmp_path)
    text = standing_instructions(tmp_path, "C1")
    assert text.index("Be brief. [secret]") < text.index("Production.") < text.index("- disk: A full disk.")
    assert "Run df" not in text and "wipe" not in text
    assert "Production." not in standing_instructions(tmp_path, "C2")


def test_a_skill_gives_only_its_own_files(tmp_path):
    for name in ("outside", "skills/disk/.env", "skills/disk/notes/more.md"):
        write(tmp_path, name, "more")
    write(tmp_path, "skills/disk/SKILL.md", SKILL)
    (tmp_path / "skills/disk/link").symlink_to(tmp_path / "outside")
    assert read_skill(tmp_path, "disk").startswith("Run df.")
    assert read_skill(tmp_path, "disk").endswith(": notes/more.md")
    assert read_skill(tmp_path, "disk", "notes/more.md") == "more"
    for file in ("../../outside", str(tmp_path / "outside"), "link", ".env", "notes"):
        with pytest.raises(LookupError, match="has no file"):
            read_skill(tmp_path, "disk", file)
    with pytest.raises(LookupError, match="The skills are: disk"):
        read_skill(tmp_path, "..")


@pytest.mark.parametrize(
    "text",
    ["Run df.", "---\na: b: c\n---", "---\nname: disk\n---", SKILL.replace(": disk", ": x"), SKILL * 1000],
    ids=range(5),
)
def test_a_bad_skill_stops_a_start_and_is_skipped_later(tmp_path, text):
    write(tmp_path, "skills/disk/SKILL.md", text)
    with pytest.raises(SetupError, match=r"disk/SKILL\.md"):
        check_instructions(tmp_path)
    assert skills(tmp_path) == {}


@pytest.mark.parametrize(
    "name",
    [
        "skills/disk/skill.md",
        "skills/disk.md",
        "skills/ops/disk/SKILL.md",
        "channels/general.md",
        "channels/C1.txt",
        "AGENT.md",
        "AGENTS.md.txt",
    ],
)
def test_a_file_that_is_never_read_is_named(tmp_path, name):
    for sound in (
        "skills/good/SKILL.md",
        "skills/good/notes.md",
        "skills/README.md",
        "channels/C024BE91L.md",
    ):
        write(tmp_path, sound, SKILL)
    write(tmp_path, name, SKILL)
    [problem] = ignored_files(tmp_path)
    assert problem.startswith(f"{tmp_path / name} is ignored")
