# heal_collect() hands each payload out once.

setup {
    SET client_min_messages = error;
    SELECT heal_register('s', jsonb_build_object(
        'required', ARRAY['first_name'], 'additionalProperties', false,
        'properties', jsonb_build_object('first_name', true, 'last_name', true)));
    SELECT count(heal_repair(jsonb_build_object('x1', 'a'), 's', n::text)) FROM generate_series(1, 4) n;
}
setup { SELECT heal_add_alias('s', '/x1', '/first_name'); }
teardown {
    SET client_min_messages = warning;
    DROP EXTENSION selfheal CASCADE;
    CREATE EXTENSION selfheal;
}

session a
setup { BEGIN; }
step a_two { SELECT ref FROM heal_collect('s', 2); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM selfheal.held; }
step b_all { SELECT ref FROM heal_collect('s'); }
step b_end { COMMIT; }

session other
setup { SET client_min_messages = error; }
step o_begin { BEGIN; }
step load { SELECT heal_repair(jsonb_build_object('x2', 'b'), 's', '5'); }
step work { CALL heal_wait('s'); }
step revoke { SELECT ref FROM heal_revoke(1); }
step discard { SELECT heal_discard(2); }
step o_commit { COMMIT; }

permutation a_two b_all load a_commit b_all b_all
permutation a_two b_all a_rollback b_all

# An old snapshot still shows what the other has taken, or a person has discarded.
permutation b_snapshot a_two a_commit b_all b_end b_all
permutation b_snapshot discard b_all b_end b_all a_commit

# It waits for the worker, and does not come back empty.
permutation o_begin work a_two o_commit a_commit b_all

# A revocation lists what was handed out, and nothing is handed out after it.
permutation a_two revoke a_commit b_all
permutation o_begin revoke a_two o_commit a_commit
permutation b_snapshot revoke b_all b_end a_commit
