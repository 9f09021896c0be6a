from selfrelease.git.reader import Reader
from selfrelease.git.repository import Repository


def test_it_answers_as_git_does(kb):
    first = kb.tip()
    kb.commit({"/odd\nname é": "x", "/a/b": "y", "functions/double.py": None})
    kb.path("/link").symlink_to("a/b")
    kb.path("/a/b").chmod(0o755)
    kb.git("add", "-A")
    kb.git("update-index", "--add", "--cacheinfo", f"160000,{first},module")
    kb.git("commit", "-qm", "Modes\n\nparent of nothing")
    kb.git("rm", "-rq", "a")
    kb.commit({"/a": "now a file"})
    kb.merge(kb.pull_request({"/c": "z"}), "merge")
    commits, plain = kb.git("rev-list", "main").split(), Repository(kb.folder)
    with Reader(plain) as reader:
        for one in commits:
            for other in commits:
                questions = [
                    ("files_of", one),
                    ("files_of", plain.tree_of(other)),
                    ("tree_of", one),
                    ("is_ancestor", one, other),
                    ("messages", f"{one}..{other}"),
                    ("messages", "-1", one),
                    ("commit_of", plain.tree_of(one)),
                    ("blobs", [f"{one}:a/b", "0" * 40]),
                ]
                for name, *arguments in questions:
                    assert getattr(reader, name)(*arguments) == getattr(plain, name)(*arguments), name
