openapi: 3.0.3
info: {title: Library, version: 2027-01-01}
servers:
  - url: /{stage}/v1/
    variables:
      stage: {default: live}
paths:
  x-owner: {get: not an operation}
  /books/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
      - {name: Api-Version, in: header, required: true, schema: {enum: [2022-06-28]}}
      - {name: country, in: query, schema: {type: integer}}
    get:
      parameters:
        - {name: country, in: query, schema: {type: string, enum: [NO, SE]}}
        - {name: id, in: query, schema: {type: string}}
        - {name: "page[size]", in: query, schema: {type: integer}}
        - {name: Authorization, in: header, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
      responses:
        200: {description: A book}
    patch:
      operationId: books.update
      summary: Change a book.
      requestBody:
        $ref: "#/components/requestBodies/Book"
  /loans:
    post:
      operationId: lend
      servers: [{url: /desk}]
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              properties:
                reader: {type: object}
                books: {type: array}
            encoding:
              reader: {style: deepObject, explode: true}
              books: {explode: false}
  /covers:
    put:
      operationId: cover
      parameters:
        - {name: Api-Version, in: header, schema: {type: string, default: 2025-09-03}}
      requestBody:
        content:
          text/plain: {schema: {type: string}}
components:
  parameters:
    Id: {name: id, in: path, required: true, description: Its number., schema: {type: integer}}
  requestBodies:
    Book:
      required: true
      content:
        application/xml: {}
        application/merge-patch+json:
          schema: {$ref: "#/components/schemas/Book"}
  schemas:
    Record:
      type: object
      required: [created, title]
      properties:
        created: {type: string, readOnly: true}
        title: {type: string, example: Emma, xml: {name: t}, x-order: 1}
    Book:
      allOf:
        - $ref: "#/components/schemas/Record"
        - properties:
            price: {type: number, minimum: 0, exclusiveMinimum: true, nullable: true}
            shelves: {type: array, items: {$ref: "#/components/schemas/Shelf"}}
    Shelf:
      properties:
        nullable: {type: boolean, required: true}
        above: {nullable: true, allOf: [{$ref: "#/components/schemas/Shelf"}]}
