"""Every SQL object describes itself, and docs/reference.md has all that users call, read or set."""

import re

from harness import ROOT

REFERENCE = (ROOT / "docs/reference.md").read_text()


def first_cells():
    return "\n".join(re.findall(r"^\| (`.*?) \|", REFERENCE, re.MULTILINE))


def assert_same(documented, present):
    assert not present - documented, "add or correct the row of each in docs/reference.md"
    assert not documented - present, "remove the row of each from docs/reference.md"


def test_every_object_has_a_comment(plain_db):
    """The row and array types of a relation are described by it."""
    uncommented = plain_db.column("""
        SELECT pg_describe_object(d.classid, d.objid, 0)
        FROM pg_depend AS d JOIN pg_extension AS e ON e.oid = d.refobjid AND e.extname = 'selfheal'
        WHERE d.deptype = 'e'
          AND (d.classid, d.objid) NOT IN (
              SELECT classoid, objoid FROM pg_description WHERE objsubid = 0
              UNION SELECT classid, objid FROM pg_depend WHERE deptype = 'i')""")
    assert uncommented == [], "give each a COMMENT ON, in src/install/"


def test_the_reference_has_every_function_with_its_parameters(plain_db):
    documented = {
        (name, *re.findall(r"(?:^|,)[\s\[]*(\w+)", parameters))
        for name, parameters in re.findall(r"(heal_\w+)\((.*?)\)`", first_cells())
    }
    functions = plain_db.rows(r"""
        SELECT proname, ARRAY(SELECT name FROM unnest(proargnames, proargmodes) AS a (name, mode)
                              WHERE coalesce(mode, 'i') IN ('i', 'b', 'v'))
        FROM pg_proc WHERE proname LIKE 'heal\_%' AND pronamespace = 'public'::regnamespace""")
    assert_same(documented, {(name, *parameters) for name, parameters in functions})


def test_the_reference_has_every_setting_and_all_that_a_duty_may_read(db):
    names = db.column("""
        SELECT 'selfheal.' || name FROM selfheal.duty_plan JOIN selfheal.own_object USING (name)
        WHERE duty <> 'owner' AND privilege = 'SELECT'
        UNION SELECT name FROM pg_settings WHERE name LIKE 'selfheal.%'""")
    assert_same(set(re.findall(r"`(selfheal\.\w+)`", first_cells())), set(names))
