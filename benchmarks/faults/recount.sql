-- The documented counting rules, over the tables events, decisions and rejects.

-- A reset or a delete starts an experiment's next life. Its events must then be in one partition.
CREATE TABLE endings AS
    SELECT experiment, type, place, row_number() OVER (PARTITION BY experiment ORDER BY place) AS life
    FROM events WHERE type IN ('reset', 'delete');
CREATE TABLE experiments AS
    SELECT *, created > coalesce(deleted, -1) AS is_live FROM (
        SELECT experiment, arg_max("window", time) * 1000 AS span, arg_max(arms, time) AS arms,
            coalesce(bool_or(reward = 'amount'), false) AS adds,
            coalesce(bool_or(sticky), false) AS sticky, max(place) AS created
        FROM events WHERE type = 'experiment' GROUP BY ALL
    ) LEFT JOIN (
        SELECT experiment, max(life) AS last_life, max(place) FILTER (type = 'delete') AS deleted
        FROM endings GROUP BY ALL
    ) USING (experiment);
CREATE VIEW traffic AS
    SELECT events.* EXCLUDE (sticky), span, adds, experiments.sticky, coalesce(life, 0) AS life
    FROM events JOIN experiments USING (experiment) ASOF LEFT JOIN endings USING (experiment, place);

CREATE TABLE asked AS
    SELECT experiment, life, id, span, sticky, min(time) AS time, max(time) AS last,
        count(*) AS requests, any_value("user") AS "user", any_value(segment) AS segment,
        any_value(context) AS context
    FROM traffic WHERE type = 'request' GROUP BY experiment, life, id, span, sticky;
CREATE TABLE answered AS
    SELECT experiment, id, any_value(coalesce([slot.arm FOR slot IN slate], [arm])) AS arms,
        coalesce(bool_or("returning"), false) AS "returning", any_value(context) AS context,
        min(digest) <> max(digest) AS conflicting, count(*) AS copies,
        count(*) FILTER (calm) AS calm_copies
    FROM decisions GROUP BY ALL;

-- A sticky user has one try, which all their requests name. Their window must outlast the run.
CREATE TABLE stays AS
    SELECT experiment, life, "user", min(id) FILTER (NOT "returning") AS id,
        count(*) FILTER (NOT "returning") <> 1 OR min(arms) <> max(arms) AS conflicting
    FROM asked JOIN answered USING (experiment, id) WHERE sticky GROUP BY ALL;
CREATE TABLE visits AS
    SELECT experiment, life, asked.id, "user", time, coalesce(stays.id, asked.id) AS decision
    FROM asked LEFT JOIN stays USING (experiment, life, "user");

-- A reward pays the decision with its id, or else its user's latest before it.
CREATE TABLE rewards AS
    WITH sent AS (
        SELECT experiment, life, id, "user", arm, time, span,
            if(adds, coalesce(value, 1), 1) AS value,
            if(adds, coalesce(reward_id, coalesce(value, 1)::TEXT), '') AS tag
        FROM traffic WHERE type IN ('reward', 'click')
    ), found AS (
        SELECT sent.*, decision, visits.time AS decided
        FROM sent LEFT JOIN visits USING (experiment, life, id) WHERE sent.id IS NOT NULL
        UNION ALL
        SELECT own.*, decision, known.time
        FROM (FROM sent WHERE id IS NULL) AS own
        ASOF LEFT JOIN (FROM visits WHERE "user" IS NOT NULL) AS known
            ON own.experiment = known.experiment AND own.life = known.life
            AND own."user" = known."user" AND own.time > known.time
    )
    SELECT *, time + span AS closes, coalesce(abs(time - decided) < span, false) AS in_window
    FROM found;
-- Repeats share a tag. Only a slate's rewards name their arm.
CREATE TABLE payments AS
    SELECT experiment, decision, arm, tag, min(time) AS time, arg_min(value, time) AS value
    FROM rewards WHERE in_window GROUP BY ALL;
-- A sum that stops at 0 is the plain sum, less the lowest point below 0 that the plain sum reaches.
CREATE TABLE earnings AS
    SELECT experiment, decision, arm, sum(value) - least(0, min(so_far)) AS earned FROM (
        SELECT *, sum(value) OVER (
            PARTITION BY experiment, decision, arm ORDER BY time, value DESC ROWS UNBOUNDED PRECEDING
        ) AS so_far FROM payments
    ) GROUP BY ALL;

CREATE TABLE tries AS
    SELECT slots.*, coalesce(earned, 0) AS earned FROM (
        SELECT experiment, id, segment, unnest(answered.arms) AS arm, len(answered.arms) > 1 AS in_slate,
            time + asked.span AS closes
        FROM asked JOIN answered USING (experiment, id) JOIN experiments USING (experiment)
        WHERE NOT "returning" AND is_live AND life = coalesce(last_life, 0)
    ) AS slots LEFT JOIN earnings
        ON slots.experiment = earnings.experiment AND slots.id = earnings.decision
        AND if(in_slate, slots.arm, '') = coalesce(earnings.arm, '');
