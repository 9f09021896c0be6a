MISFIT = "the descriptor of f does not fit its signature: "
WRAPPED = """
import functools
def decorate(inner):
    return functools.wraps(inner)(lambda {}: None)
@decorate
def f({}): pass
"""


def problems(start, sources, name="f", parameters=None):
    """Each source is a module of its own. Gives their problems in the same order."""
    modules = [f"functions.m{n}" for n in range(len(sources))]
    sandbox = start({f"functions/m{n}.py": source for n, source in enumerate(sources)})
    targets = [{"module": module, "name": name, "parameters": parameters} for module in modules]
    output = sandbox.run({"kind": "imports", "sample": 3}, {"targets": targets}, 60).output
    assert None not in output.values()
    return [output.get(module) for module in modules]


def test_a_module_that_does_not_import_is_named_with_its_exception(start):
    assert problems(start, ["def f(:", "import absent", "raise SystemExit(0)", ""], name=None) == [
        "functions.m0 does not import: SyntaxError: invalid syntax (m0.py, line 1)",
        "functions.m1 does not import: ModuleNotFoundError: No module named 'absent'",
        "functions.m2 does not import: SystemExit: 0",
        None,
    ]


def test_the_name_must_lead_to_a_callable(start):
    assert problems(start, ["", "class A: f = 1", "class A:\n    def f(): pass"], name="A.f") == [
        "functions.m0 has no callable named A.f",
        "functions.m1 has no callable named A.f",
        None,
    ]


def test_a_descriptor_must_fit_the_signature(start):
    cannot_take = "the function cannot take `text` by keyword"
    lacks = "the descriptor lacks `title`, which has no default"
    expected = {
        "def f(text): pass": None,
        "async def f(*rest, text, title=''): pass": None,
        "def f(**anything): pass": None,
        "class f:\n    def __init__(self, text): pass": None,
        "f = dict": None,
        WRAPPED.format("text", "database, text"): None,
        "def f(): pass": MISFIT + cannot_take,
        "def f(*text): pass": MISFIT + cannot_take,
        "def f(text, /, **anything): pass": MISFIT + cannot_take,
        "def f(text, *, title): pass": MISFIT + lacks,
        "def f(title): pass": f"{MISFIT}{cannot_take}, and {lacks}",
        WRAPPED.format("*args, **kwargs", "title"): f"{MISFIT}{cannot_take}, and {lacks}",
    }
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    assert dict(zip(expected, problems(start, list(expected), parameters=schema), strict=True)) == expected


def test_a_descriptor_with_no_properties_describes_none_unless_it_refers_to_some(start):
    assert "lacks `text`" in problems(start, ["def f(text): pass"], parameters={})[0]
    assert problems(start, ["def f(text): pass"], parameters={"$ref": "#/$defs/input"}) == [None]
