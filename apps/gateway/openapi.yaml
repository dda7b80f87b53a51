openapi: 3.1.0
info:
  title: tagbus gateway
  version: "1"
  description: >-
    SaltStack's HTTP API, with filtered event streams, waits and gathers. Replies are JSON, or
    YAML with `Accept: application/x-yaml`. A pattern is a glob over the whole tag. This describes
    the default dialect.
security: [{header: []}, {bearer: []}, {cookie: []}]
paths:
  /:
    get:
      summary: List the clients that commands may use
      responses:
        "200": &object
          description: Done.
          content: {application/json: {schema: {type: object}}}
        default: &refusal {$ref: "#/components/responses/Refusal"}
    post:
      summary: Run commands
      requestBody: &commands {$ref: "#/components/requestBodies/Commands"}
      responses: &results
        "200": {$ref: "#/components/responses/Results"}
        default: *refusal
  /run:
    post:
      summary: Run commands that carry their own token, or username, password and eauth
      security: [{}, {header: []}, {bearer: []}, {cookie: []}]
      requestBody: *commands
      responses: *results
  /login:
    get:
      summary: Ask for a login, as Salt does
      security: []
      responses: {"401": *refusal}
    post:
      summary: Exchange a password for a token, or a token for a cookie
      security: []
      requestBody:
        required: true
        content:
          application/json: &credentials
            schema:
              type: object
              anyOf: [{required: [username, password, eauth]}, {required: [token]}]
              properties: {username: &text {type: string}, password: *text, eauth: *text, token: *text}
          application/x-yaml: *credentials
          application/x-www-form-urlencoded: *credentials
      responses:
        "200":
          description: The token, which is also the X-Auth-Token header and the cookie.
          content:
            application/json:
              schema:
                type: object
                properties:
                  return:
                    type: array
                    items:
                      type: object
                      required: [token, start, expire, user, eauth, perms]
                      properties:
                        {token: *text, start: &number {type: number}, expire: *number, user: *text, eauth: *text, perms: {type: array}}
        default: *refusal
  /token:
    post:
      summary: Exchange a password, or a list of them, for the master's record of each token
      security: []
      requestBody: {required: true, content: {application/json: *credentials, application/x-www-form-urlencoded: *credentials}}
      responses:
        "200":
          description: For each, its token, start, expire, name and eauth.
          content: {application/json: {schema: {type: array, items: {type: object}}}}
        default: *refusal
  /logout:
    post:
      summary: End the token, with its waits and streams
      responses: &done {"200": *object, default: *refusal}
  /minions:
    get:
      summary: Get every minion's grains
      responses: *results
    post:
      summary: Start jobs, as the client local_async
      requestBody: *commands
      responses: *results
  /minions/{id}:
    get:
      summary: Get the grains of the minions that a glob matches
      parameters: [{name: id, in: path, required: true, schema: *text}]
      responses: *results
  /jobs:
    get:
      summary: List the jobs in the master's cache
      responses: *results
  /jobs/{jid}:
    get:
      summary: Get one job from the master's cache
      parameters: [{name: jid, in: path, required: true, schema: *text}]
      responses: *results
  /keys:
    get:
      summary: List the minions' keys
      responses: *done
    post:
      summary: Make and accept a pair of keys for a minion; the credentials may be in the body
      security: [{}, {header: []}, {bearer: []}, {cookie: []}]
      requestBody:
        required: true
        content:
          application/json: &new_key
            schema: {type: object, required: [mid], properties: {mid: *text, force: {type: boolean}, keysize: {type: integer}}}
          application/x-www-form-urlencoded: *new_key
      responses:
        "200": {description: minion.pub and minion.pem., content: {application/x-tar: {}}}
        default: *refusal
  /keys/{id}:
    get:
      summary: Get the fingerprints of the keys that a glob matches
      parameters: [{name: id, in: path, required: true, schema: *text}]
      responses: *done
  /events:
    get:
      summary: Stream events
      security: &by_query [{header: []}, {bearer: []}, {cookie: []}, {query: []}]
      parameters:
        - &tags
          name: tag
          in: query
          description: Patterns. With none, all that the token may read.
          schema: &patterns {type: array, maxItems: 64, items: {type: string, minLength: 1, maxLength: 1024}}
        - {name: Last-Event-ID, in: header, description: Resume after this id., schema: *text}
        - {name: after, in: query, description: "The same, if the header is not sent.", schema: *text}
      responses:
        "200":
          description: Server-sent events, each with `tag`, an Event as `data`, and `id`.
          content: {text/event-stream: {schema: *text}}
        default: *refusal
    post:
      summary: Publish events
      requestBody:
        required: true
        content:
          application/json: &new_events
            schema:
              oneOf:
                - &new_event
                  type: object
                  required: [tag]
                  additionalProperties: false
                  properties: {tag: {type: string, minLength: 1, maxLength: 65535}, data: {type: object}}
                - {type: array, maxItems: 10000, items: *new_event}
          application/x-yaml: *new_events
      responses: *done
  /all_events/{token}:
    get:
      summary: Stream events over a WebSocket, once it is sent `websocket client ready`
      security: []
      parameters: [{name: token, in: path, required: true, schema: *text}, *tags]
      responses:
        "101": {description: One text message for each Event.}
        default: *refusal
  /ws/{token}:
    get:
      summary: The same as /all_events, with `data:` before each Event and a blank line after it
      security: []
      parameters: [{name: token, in: path, required: true, schema: *text}, *tags]
      responses:
        "101": {description: One text message for each Event.}
        default: *refusal
  /hook:
    post: &hook
      summary: Publish the request as salt/netapi/hook, with the path after it
      security: *by_query
      requestBody:
        content:
          application/json: {schema: {}}
          application/x-yaml: {schema: {}}
          application/x-www-form-urlencoded: {schema: {type: object}}
      responses: *done
  /hook/{path}:
    parameters: [{name: path, in: path, required: true, schema: *text}]
    post: *hook
  /wait:
    get:
      summary: Wait for the next event that matches
      parameters:
        - {name: tag, in: query, required: true, schema: *patterns}
        - &timeout {name: timeout, in: query, description: As 5s or 1m30s., schema: {type: string, default: 50s}}
      responses:
        "200":
          description: The event.
          content: {application/json: {schema: {$ref: "#/components/schemas/Event"}}}
        "408": *refusal
        default: *refusal
  /gather:
    get:
      summary: Collect the returns of a job that someone else started
      parameters:
        - {name: jid, in: query, required: true, schema: *text}
        - {name: minions, in: query, description: "Ids with commas between them. With none, those that the job announced.", schema: *text}
        - *timeout
      responses:
        "200":
          description: The job, when all have returned or the time is up.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Job"}}
            application/x-ndjson: {schema: *text}
        default: *refusal
  /healthz:
    get:
      summary: Say whether the bus and the master are up
      security: []
      responses: {"200": *object, "503": {description: One of them is down.}}
  /stats:
    get:
      summary: Report pools, holders and traffic
      responses: *done
  /metrics:
    get:
      summary: Report for Prometheus
      responses:
        "200":
          description: The metrics.
          content: {application/openmetrics-text: {schema: *text}}
        default: *refusal
  /openapi.json:
    get:
      summary: Get this description
      responses: *done
components:
  securitySchemes:
    header: {type: apiKey, in: header, name: X-Auth-Token}
    bearer: {type: http, scheme: bearer}
    cookie: {type: apiKey, in: cookie, name: session_id}
    query: {type: apiKey, in: query, name: token}
  requestBodies:
    Commands:
      required: true
      content:
        application/json: &command_list
          schema:
            oneOf:
              - &command {$ref: "#/components/schemas/Command"}
              - {type: array, maxItems: 1000, items: *command}
        application/x-yaml: *command_list
        application/x-www-form-urlencoded: {schema: *command}
  responses:
    Refusal:
      description: Why the request was not served.
      content:
        application/json:
          schema:
            type: object
            required: [status, return]
            properties: {status: *text, return: *text}
    Results:
      description: >-
        A result for each command. `jids`, `missing` and `unknown` also have an item for each, and
        are there only if some minion has not returned. As JSON Lines: each return, and then its job.
      content:
        application/json:
          schema:
            type: object
            required: [return]
            properties:
              return: {type: array}
              jids: {type: array, items: {type: [string, "null"]}}
              missing: &lists {type: array, items: &names {type: array, items: *text}}
              unknown: *lists
        application/x-ndjson: {schema: *text}
  schemas:
    Command:
      type: object
      required: [fun]
      properties:
        client: {enum: [local, local_async, local_batch, local_subset, runner, runner_async, wheel, wheel_async]}
        tgt: {oneOf: [*text, *names]}
        tgt_type: {type: string, default: glob}
        fun: {oneOf: [*text, *names]}
        arg: {description: "A list of up to 10,000 values, or one value."}
        kwarg: {type: object}
        full_return: {type: boolean}
        batch: {type: [string, integer], default: 10%}
        subset: {type: integer, default: 3}
        timeout: *number
        gather_job_timeout: *number
    Event:
      type: object
      required: [tag, data]
      properties:
        tag: *text
        data: {}
        gap:
          description: It is no event, and stands for missing ones.
          enum: [lost, evicted, restarted, upstream]
        error: {type: string, description: Why the data cannot be read.}
    Job:
      type: object
      required: [jid, complete, expected, returned, failed, missing, unknown, unexpected]
      properties:
        jid: *text
        fun: {type: [string, "null"]}
        complete: {type: boolean}
        announced: {type: boolean}
        roster_known: {type: boolean}
        expected: *names
        returned: *names
        failed: *names
        missing: *names
        unknown: *names
        working: *names
        unexpected: *names
        duration_s: {type: [number, "null"]}
        returns: {type: object, description: "Each return's data, by minion."}
