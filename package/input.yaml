apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inputs.extra-resources.fn.crossplane.io
spec:
  group: extra-resources.fn.crossplane.io
  names:
    categories:
    - crossplane
    kind: Input
    listKind: InputList
    plural: inputs
    singular: input
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: The input of a pipeline step that selects objects for the steps after it.
        properties:
          apiVersion:
            description: extra-resources.fn.crossplane.io/v1beta1
            type: string
          kind:
            description: Input
            type: string
          metadata:
            type: object
          spec:
            default:
              context:
                key: apiextensions.crossplane.io/extra-resources
              extraResources: []
              policy:
                resolution: Required
            description: What to select, and where to leave it.
            properties:
              context:
                default:
                  key: apiextensions.crossplane.io/extra-resources
                description: The place of the result in the pipeline's context.
                properties:
                  key:
                    default: apiextensions.crossplane.io/extra-resources
                    description: The key whose value the result replaces.
                    type: string
                type: object
              extraResources:
                default: []
                description: One entry for each list of objects.
                items:
                  description: Names one object, or selects objects by their labels.
                  properties:
                    apiVersion:
                      description: The objects' API group and version, such as v1 or example.org/v1.
                      type: string
                    into:
                      description: The name of the resulting list. No two entries may share it.
                      type: string
                    kind:
                      description: The objects' kind.
                      type: string
                    namespace:
                      description: |-
                        The namespace to look in. Without one, a Selector looks in all, and a Reference is to a cluster-scoped object
                        or, on a Configuration, to one in its namespace.
                      nullable: true
                      type: string
                    namespaceFromCompositeFieldPath:
                      description: >-
                        A field of the composite that holds the namespace. Cannot be combined with
                        namespace.
                      nullable: true
                      type: string
                    ref:
                      description: The object, if type is Reference.
                      nullable: true
                      properties:
                        name:
                          description: The object's name.
                          type: string
                      required:
                      - name
                      type: object
                    selector:
                      description: The labels, order and number of the objects, if type is Selector.
                      nullable: true
                      properties:
                        matchLabels:
                          description: >-
                            The labels that an object must all have. Without any, every object of the kind
                            matches.
                          items:
                            description: A label that an object must have.
                            properties:
                              fromFieldPathPolicy:
                                default: Required
                                description: >-
                                  With Optional, this label is dropped if that field holds no string. If all are
                                  dropped, so is the entry.
                                enum:
                                - Required
                                - Optional
                                type: string
                              key:
                                description: The label's key. If it is repeated, the last value counts.
                                type: string
                              type:
                                default: FromCompositeFieldPath
                                description: Whether valueFromFieldPath or value is used.
                                enum:
                                - FromCompositeFieldPath
                                - Value
                                type: string
                              value:
                                description: The label's value, if type is Value.
                                nullable: true
                                type: string
                              valueFromFieldPath:
                                description: >-
                                  The field of the composite that holds the label's value, a string, if type is
                                  FromCompositeFieldPath.
                                nullable: true
                                type: string
                            required:
                            - key
                            type: object
                          type: array
                        maxMatch:
                          description: How many matches are kept, from the start of the sorted list.
                          format: int64
                          minimum: 0
                          nullable: true
                          type: integer
                        minMatch:
                          description: The fewest matches that are accepted.
                          format: int64
                          minimum: 0
                          nullable: true
                          type: integer
                        sortByFieldPath:
                          default: metadata.name
                          description: >-
                            The field, a string or a number, by which the objects are put in ascending
                            order.
                          type: string
                      type: object
                    type:
                      default: Reference
                      description: Whether ref or selector is used. The other is ignored.
                      enum:
                      - Reference
                      - Selector
                      type: string
                  required:
                  - into
                  type: object
                type: array
              policy:
                default:
                  resolution: Required
                description: How strict the entries are.
                properties:
                  resolution:
                    default: Required
                    description: >-
                      With Optional, a Reference whose object does not exist is left out of the
                      result. Selectors are not affected.
                    enum:
                    - Required
                    - Optional
                    type: string
                type: object
            type: object
        title: Input
        type: object
    served: true
    storage: true
