"""Every SQL object describes itself, and docs/reference.md has all that users call, read or set."""

import re

from harness import ROOT

REFERENCE = (ROOT / "docs/reference.md").read_text()


def first_cells():
    return "\n".join(re.findall(r"^\| (`.*?) \|", REFERENCE, re.MULTILINE))


def test_every_object_has_a_comment(plain_db):
    """The row and array types of a relation are described by it."""
    uncommented = plain_db.column("""
        SELECT pg_describe_object(d.classid, d.objid, 0)
        FROM pg_depend AS d JOIN pg_extension AS e ON e.oid = d.refobjid AND e.extname = 'selfheal'
        WHERE d.deptype = 'e'
          AND NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid, objsubid) = (d.classid, d.objid, 0))
          AND NOT EXISTS (SELECT FROM pg_depend AS part
                          WHERE (part.classid, part.objid, part.deptype) = (d.classid, d.objid, 'i'))""")
    assert uncommented == []


def test_the_reference_has_every_function_with_its_parameters(plain_db):
    documented = {
        (name, *re.findall(r"(?:^|,)[\s\[]*(\w+)", parameters))
        for name, parameters in re.findall(r"(heal_\w+)\((.*?)\)`", first_cells())
    }
    functions = plain_db.rows(r"""
        SELECT proname, ARRAY(SELECT name FROM unnest(proargnames, proargmodes) AS a (name, mode)
                              WHERE coalesce(mode, 'i') IN ('i', 'b', 'v'))
        FROM pg_proc WHERE proname LIKE 'heal\_%' AND pronamespace = 'public'::regnamespace""")
    assert documented == {(name, *parameters) for name, parameters in functions}


def test_the_reference_has_every_setting_and_all_that_a_duty_may_read(db):
    names = db.column("""
        SELECT 'selfheal.' || name FROM selfheal.duty_plan JOIN selfheal.own_object USING (name)
        WHERE duty <> 'owner' AND privilege = 'SELECT'
        UNION SELECT name FROM pg_settings WHERE name LIKE 'selfheal.%'""")
    assert set(re.findall(r"`(selfheal\.\w+)`", first_cells())) == set(names)
