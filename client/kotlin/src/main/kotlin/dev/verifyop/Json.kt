package dev.verifyop

/** A read-only JSON value. As in protobuf's JSON mapping, a missing field has its default value. */
@JvmInline
internal value class Json(
    val value: Any?,
) {
    val isPresent: Boolean get() = value != null
    val string: String get() = value?.toString() ?: ""
    val long: Long get() = value?.toString()?.toLong() ?: 0
    val double: Double get() = value?.toString()?.toDouble() ?: 0.0
    val list: List<Json> get() = (value as List<*>?).orEmpty().map(::Json)
    val fields: Map<String, Json> get() = (value as Map<*, *>?).orEmpty().entries.associate { "${it.key}" to Json(it.value) }

    operator fun get(name: String): Json = Json((value as Map<*, *>?)?.get(name))
}

/** Formats maps, lists, strings, numbers and booleans. Omits fields that are null. */
internal fun formatJson(value: Any?): String =
    when (value) {
        is Map<*, *> -> {
            value.filterValues { it != null }.entries.joinToString(
                ",",
                "{",
                "}",
            ) { "${formatJson(it.key)}:${formatJson(it.value)}" }
        }

        is List<*> -> {
            value.joinToString(",", "[", "]", transform = ::formatJson)
        }

        is Boolean, is Int, is Long -> {
            "$value"
        }

        // Protobuf accepts a quoted number, which is the only form of NaN and Infinity.
        else -> {
            "\"" + "$value".replace(ESCAPED_CHARACTER) { "\\u%04x".format(it.value[0].code) } + "\""
        }
    }

private val ESCAPED_CHARACTER = Regex("""["\\\x00-\x1f]""")

/** Parses [text], and keeps each number as a string. Throws a [RuntimeException] if it is not JSON. */
internal class JsonParser(
    private val text: String,
) {
    private var index = 0

    fun parse(): Json = Json(parseValue())

    private fun parseValue(): Any? =
        when {
            consume('{') -> parseSequence('}') { parseValue().also { require(consume(':')) } to parseValue() }.toMap()
            consume('[') -> parseSequence(']', ::parseValue)
            consume('"') -> parseString()
            else -> parseLiteral()
        }

    private fun <T> parseSequence(
        end: Char,
        parseElement: () -> T,
    ): List<T> =
        buildList {
            while (!consume(end)) {
                require(isEmpty() || consume(','))
                add(parseElement())
            }
        }

    private fun parseString(): String =
        buildString {
            while (text[index] != '"') {
                val character = text[index++]
                append(if (character == '\\') parseEscape() else character)
            }
            index++
        }

    private fun parseEscape(): Char =
        when (val code = text[index++]) {
            'u' -> Char(text.substring(index, index + 4).toInt(16)).also { index += 4 }
            in "bfnrt" -> "\b\u000c\n\r\t"["bfnrt".indexOf(code)]
            else -> code
        }

    private fun parseLiteral(): Any? {
        val start = index
        while (text[index].isLetterOrDigit() || text[index] in "+-.") index++
        val literal = text.substring(start, index)
        require(literal.isNotEmpty())
        return literal.toBooleanStrictOrNull() ?: literal.takeIf { it != "null" }
    }

    private fun consume(expected: Char): Boolean {
        while (text[index].isWhitespace()) index++
        return (text[index] == expected).also { if (it) index++ }
    }
}

/** Returns protobuf's name of an enum value, such as PRECISION_F16 for "f16". */
internal fun toEnumName(
    prefix: String,
    name: String?,
): String? = name?.let { "${prefix}_${it.uppercase()}" }

internal fun fromEnumName(
    prefix: String,
    json: Json,
): String? =
    json.string
        .removePrefix("${prefix}_")
        .lowercase()
        .ifEmpty { null }
