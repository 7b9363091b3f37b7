# SERIALIZABLE loads that share nothing but a schema both commit, whatever each learns about it.

setup {
    SELECT heal_register('s', jsonb_build_object(
        'required', ARRAY['first_name'], 'properties', jsonb_build_object('first_name', true)));
    CREATE TABLE t (k int PRIMARY KEY, doc jsonb);
    SELECT heal_attach('t', 'doc', 's');
}
teardown {
    SET client_min_messages = warning;
    DROP EXTENSION selfheal CASCADE;
    CREATE EXTENSION selfheal;
    DROP TABLE t;
}

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL client_min_messages = error; }
step a_clean { INSERT INTO t VALUES (1, jsonb_build_object('first_name', 'a')); }
step a_drift { INSERT INTO t VALUES (2, jsonb_build_object('firstName', 'a')), (3, jsonb_build_object()); }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL client_min_messages = error; }
step b_clean { INSERT INTO t VALUES (11, jsonb_build_object('first_name', 'b')); }
step b_drift { INSERT INTO t VALUES (12, jsonb_build_object('FirstName', 'b')), (13, jsonb_build_object()); }
step b_commit { COMMIT; }
step rows { SELECT * FROM t ORDER BY k; }

# Both add to the profile.
permutation a_clean b_clean a_commit b_commit rows

# Both store a mapping, and hold a row.
permutation a_drift b_drift a_clean b_clean a_commit b_commit rows
