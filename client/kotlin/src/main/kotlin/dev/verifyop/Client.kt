package dev.verifyop

/** The server's [verdict], such as "MATCH" or "MISMATCH", the kinds of its findings, and its text. */
data class CheckResult(
    val verdict: String,
    val findingKinds: List<String>,
    val detailLines: List<String>,
) {
    val matches: Boolean get() = verdict == "MATCH"

    override fun toString(): String = (listOf(verdict) + detailLines).joinToString("\n  ")

    internal companion object {
        fun decode(json: Json): CheckResult =
            CheckResult(
                fromEnumName("VERDICT", json["verdict"])?.uppercase() ?: throw NotCheckedException("the reply has no verdict"),
                json["findings"].list.map { it["kind"].string.removePrefix("FINDING_KIND_") },
                json["detailLines"].list.map { it.string },
            )
    }
}

/**
 * Checks outputs on a server. Thread-safe. Use [copy] to change a setting for some checks.
 *
 * @property precision the arithmetic that the device claims, such as "f16". By default, the tensors' narrowest float dtype.
 * @property approximations the lossy algorithms that the device may use, such as "winograd".
 */
data class Client(
    val connection: Connection = Connection(),
    val device: Device = Device(),
    val precision: String? = null,
    val approximations: List<String> = emptyList(),
) {
    /**
     * Judges [actual], which is one output or a list of them. Each tensor is a [Tensor], an array or buffer that
     * needs no shape, or null to skip it. Throws [NotCheckedException] if the server gives no verdict.
     */
    fun check(
        actual: Any?,
        op: Op,
        vararg inputs: Any?,
    ): CheckResult {
        val streamedTensors = mutableListOf<Tensor>()
        val request =
            mapOf(
                "op" to op.encode(),
                "inputs" to inputs.map { Tensor.from(it)?.encode(streamedTensors).orEmpty() },
                "actual" to
                    (actual as? List<*> ?: listOf(actual)).map { Tensor.from(it)?.encode(streamedTensors, isOutput = true).orEmpty() },
                "device" to device.encode(),
                "omitReferences" to true,
            )
        return CheckResult.decode(connection.post("/v1/verify", request + encodeArithmetic(), streamedTensors))
    }

    /** Throws an [AssertionError], with the finding, unless the verdict is MATCH. */
    fun assertMatches(
        actual: Any?,
        op: Op,
        vararg inputs: Any?,
    ) {
        val result = check(actual, op, *inputs)
        if (!result.matches) throw AssertionError("${op.dialect} ${op.name}: $result")
    }

    internal fun encodeArithmetic(): Map<String, Any?> =
        mapOf(
            "precision" to toEnumName("PRECISION", precision),
            "approximations" to approximations.map { toEnumName("APPROXIMATION", it) }.ifEmpty { null },
        )

    companion object {
        /** The client of the top-level [assertMatches]. */
        @Volatile var default: Client = Client()
    }
}

/** [Client.assertMatches], on [Client.default]. */
fun assertMatches(
    actual: Any?,
    op: Op,
    vararg inputs: Any?,
): Unit = Client.default.assertMatches(actual, op, *inputs)
