-- The one log model becomes the first of its policy in the registry.
INSERT OR IGNORE INTO lineage (record)
SELECT json_object(
    'name', 'logs-' || (card.value ->> 'number'), 'policy', 'logs', 'standing', 'active', 'note', '',
    'trained_at', model.value ->> '$.period[1]', 'knows_until', model.value ->> '$.period[1]'
) FROM facts AS card, facts AS model WHERE card.name = 'log_model_card' AND model.name = 'log_model';

UPDATE facts SET name = name || ' ' || (SELECT lineage.name FROM lineage WHERE record ->> 'policy' = 'logs')
WHERE name IN ('log_model', 'log_model_card') AND EXISTS (SELECT 1 FROM lineage WHERE record ->> 'policy' = 'logs');
