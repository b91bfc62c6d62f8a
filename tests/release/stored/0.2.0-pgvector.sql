SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA ai;
CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
COMMENT ON EXTENSION vector IS 'vector data type and ivfflat and hnsw access methods';
CREATE TABLE ai.parts (
    key text NOT NULL,
    version text NOT NULL,
    source text NOT NULL,
    id text,
    name text,
    content text NOT NULL,
    meta_data jsonb NOT NULL,
    meta_keys text NOT NULL,
    embedding public.vector(8) NOT NULL
);
COMMENT ON COLUMN ai.parts.embedding IS '{"prefixed": ["asked: ", "told: "]}';
INSERT INTO ai.parts VALUES ('12d8d6ee866bc388f76090013281ccad', '177fe4288bc96db5801604581cca1cb1', '', NULL, NULL, 'Part XK-4500-A costs 9 euros.', '{"t": 0}', '81d8c4dee74d90b9f53ed2250dc6e0a1', '[2.01,1.01,0.01,1.01,0.01,1.01,3.01,0.01]');
INSERT INTO ai.parts VALUES ('57c6b08dddd2e5d9567cf3d22c81c736', '715994ef986e01156f138f37f6a43e77', '', NULL, NULL, 'Tea is free.', '{"t": 1}', '81d8c4dee74d90b9f53ed2250dc6e0a1', '[2.01,0.01,1.01,0.01,0.01,0.01,0.01,1.01]');
ALTER TABLE ONLY ai.parts
    ADD CONSTRAINT parts_pkey PRIMARY KEY (key);
CREATE INDEX ix_ai_parts_embedding ON ai.parts USING hnsw (embedding public.vector_cosine_ops);
CREATE INDEX ix_ai_parts_meta_data ON ai.parts USING gin (meta_data jsonb_path_ops);
CREATE INDEX ix_ai_parts_meta_keys ON ai.parts USING btree (meta_keys);
CREATE INDEX ix_ai_parts_source ON ai.parts USING btree (source);
CREATE INDEX ix_keywords_365f61202d26b044a1e02e20b95f1387 ON ai.parts USING gin (to_tsvector('english'::regconfig, regexp_replace("left"(content, 200000), '[\x01-\x2f\x3a-\x40\x5b-\x60\x7b-\xa9\xab-\xb1\xb4\xb6-\xb8\xbb\xbf\xd7\xf7\u2000-\u2bff\ufeff\ufffd\U0001f000-\U0001faff\u3000-\u3004\u3008-\u3020\uff01-\uff0f\uff1a-\uff20]'::text, ' '::text, 'g'::text))) WITH (fastupdate=off);
