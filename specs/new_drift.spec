# Loads that meet the same new drift wait neither for each other nor for the worker, whose part
# heal_wait() plays here.

setup {
    SELECT heal_register('s', jsonb_build_object(
        'required', ARRAY['first_name'], 'additionalProperties', false,
        'properties', jsonb_build_object('first_name', true, 'last_name', true)));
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
setup { BEGIN; SET LOCAL client_min_messages = error; }
step a_first { INSERT INTO t VALUES (1, jsonb_build_object('firstName', 'a')); }
step a_last { INSERT INTO t VALUES (2, jsonb_build_object('first_name', 'a', 'LastName', 'a')); }
step a_held { INSERT INTO t VALUES (3, jsonb_build_object('x1', 'a')); }
step a_truncate { TRUNCATE t; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL client_min_messages = error; }
step b_first { INSERT INTO t VALUES (11, jsonb_build_object('firstName', 'b')); }
step b_last { INSERT INTO t VALUES (12, jsonb_build_object('first_name', 'b', 'LastName', 'b')); }
step b_held { INSERT INTO t VALUES (13, jsonb_build_object('x1', 'b')); }
step b_commit { COMMIT; }

session worker
step w_begin { BEGIN; }
step w_work { CALL heal_wait('s'); }
step w_try { CALL heal_wait('s', '200 ms'); }
step w_commit { COMMIT; }
step rows { SELECT * FROM t ORDER BY k; }
step log {
    SELECT l.outcome, l.fields, (SELECT array_agg(m.status) FROM selfheal.mappings m
                                 WHERE m.mapping_id = ANY (l.mapping_ids)) AS mappings
    FROM selfheal.repair_log l ORDER BY l.id;
}
step drifts { SELECT symptoms, held_rows FROM selfheal.drifts; }
step revoke_one {
    SELECT row_key FROM heal_revoke((SELECT min(mapping_id) FROM selfheal.mappings));
}
step preview { SELECT heal_preview(jsonb_build_object('firstName', 'c'), 's'); }

# Two renames that a load is certain of, met in opposite orders. Revoking one copy revokes both.
permutation a_first b_last b_first a_last a_commit b_commit rows log revoke_one preview

# The load that found the rule first rolls back.
permutation a_first b_first a_rollback b_commit rows log

# Rows that both hold are one drift, though the worker is at it while the second load runs.
permutation a_held b_held a_commit w_begin w_work b_held b_commit w_commit w_work drifts

# A load that truncates has the held rows of its table locked. The worker leaves them for later.
permutation b_held b_commit a_truncate w_try drifts a_held a_commit w_work drifts
