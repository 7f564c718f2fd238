package dev.verifyop

/**
 * An operator, with the name and attributes that its framework uses. An attribute is a number, a boolean, a string,
 * a [Tensor], or a list or array of numbers. [opset] is for ONNX, where 0 means the newest.
 */
data class Op(
    val dialect: String,
    val name: String,
    val attributes: Map<String, Any?>,
    val opset: Int = 0,
) {
    constructor(dialect: String, name: String, vararg attributes: Pair<String, Any?>, opset: Int = 0) :
        this(dialect, name, attributes.toMap(), opset)

    internal fun encode(): Map<String, Any?> =
        mapOf("dialect" to dialect, "op" to name, "opset" to opset, "attributes" to attributes.mapValues(::encodeAttribute))

    internal companion object {
        fun decode(json: Json): Op =
            Op(
                json["dialect"].string,
                json["op"].string,
                json["attributes"].fields.mapValues { decodeAttribute(it.value) },
                json["opset"].long.toInt(),
            )
    }
}

private fun encodeAttribute(attribute: Map.Entry<String, Any?>): Map<String, Any?> =
    when (val value = attribute.value) {
        null -> emptyMap()
        is Boolean -> mapOf("boolValue" to value)
        is Float, is Double -> mapOf("floatValue" to (value as Number).toDouble())
        is Number -> mapOf("intValue" to value.toLong())
        is String -> mapOf("stringValue" to value)
        is Tensor -> mapOf("tensor" to value.encode())
        else -> encodeList(flattenValues(value), attribute.key)
    }

private fun encodeList(
    values: List<Any?>,
    name: String,
): Map<String, Any?> {
    if (values.all { it is String || it is Boolean } && values.isNotEmpty()) return mapOf("json" to formatJson(values))
    val numbers = values.map { requireNotNull(it as? Number) { "the attribute $name has a value that is not a number: $it" } }
    if (numbers.none { it is Float || it is Double }) return mapOf("ints" to mapOf("values" to numbers.map(Number::toLong)))
    return mapOf("floats" to mapOf("values" to numbers.map(Number::toDouble)))
}

private fun flattenValues(value: Any?): List<Any?> =
    when (value) {
        is Iterable<*> -> value.flatMap(::flattenValues)
        is Array<*> -> value.flatMap(::flattenValues)
        is IntArray -> value.toList()
        is LongArray -> value.toList()
        is FloatArray -> value.toList()
        is DoubleArray -> value.toList()
        else -> listOf(value)
    }

private fun decodeAttribute(json: Json): Any? =
    json.fields.entries.singleOrNull()?.let { (kind, value) ->
        when (kind) {
            "intValue" -> value.long
            "floatValue" -> value.double
            "ints" -> value["values"].list.map { it.long }
            "floats" -> value["values"].list.map { it.double }
            "tensor" -> Tensor.decode(value)
            else -> value.value
        }
    }
