package dev.verifyop

import java.io.IOException
import java.net.HttpRetryException
import java.net.HttpURLConnection
import java.net.SocketTimeoutException
import java.net.URI
import java.security.KeyStore
import java.security.cert.CertificateFactory
import java.util.UUID
import javax.net.ssl.HttpsURLConnection
import javax.net.ssl.SSLContext
import javax.net.ssl.SSLSocketFactory
import javax.net.ssl.TrustManagerFactory
import kotlin.random.Random

/** The server gave no verdict: it is unreachable, or it rejected the request. */
class NotCheckedException(
    message: String,
    cause: Throwable? = null,
) : Exception(message, cause)

/**
 * The settings for the server's HTTP endpoint. Thread-safe.
 *
 * @param caCertificate the PEM text of the authority that signed the server's certificate.
 * @param sslSocketFactory an alternative to [caCertificate], which can also present a client certificate.
 * @param timeoutSeconds how long to wait for a reply. By default 120, plus 2 for each MiB sent.
 */
class Connection(
    private val url: String = "http://127.0.0.1:50080",
    token: String = "",
    caCertificate: String? = null,
    private val sslSocketFactory: SSLSocketFactory? = caCertificate?.let(::createSocketFactory),
    private val timeoutSeconds: Double? = null,
    private val unreachableSeconds: Double = 5.0,
    private val busySeconds: Double = 60.0,
) {
    private val token = token.trim()

    // Set when retries did not reach the server, so that each later test does not wait for it again.
    @Volatile private var isUnreachable = false

    init {
        require(url.startsWith("https://") || (url.startsWith("http://") && sslSocketFactory == null)) {
            "url must start with https://, or with http:// if there is no certificate: $url"
        }
        require(this.token.all { it in ' '..'~' }) { "token must be one line of printable ASCII" }
    }

    /** Sends [request], as multipart data if there are [streamedTensors], and returns the reply. */
    internal fun post(
        path: String,
        request: Map<String, Any?>,
        streamedTensors: List<Tensor> = emptyList(),
    ): Json {
        val json = formatJson(request).toByteArray()
        var firstFailureNanos: Long? = null
        var backoffSeconds = 0.05
        while (true) {
            val failure =
                try {
                    return postOnce(path, json, streamedTensors).also { isUnreachable = false }
                } catch (error: IOException) {
                    error
                }
            val isBusy = failure is BusyException
            val retrySeconds =
                if (isBusy) {
                    busySeconds
                } else if (isUnreachable) {
                    0.0
                } else {
                    unreachableSeconds
                }
            firstFailureNanos = firstFailureNanos ?: System.nanoTime()
            if ((System.nanoTime() - firstFailureNanos) / 1e9 + backoffSeconds > retrySeconds) {
                isUnreachable = !isBusy
                val server = "the verifyop server at $url"
                val busyMessage = "$server is still busy after several tries: ${failure.message}"
                throw NotCheckedException(if (isBusy) busyMessage else "cannot reach $server: $failure", failure)
            }
            Thread.sleep((1000 * backoffSeconds * Random.nextDouble(0.7, 1.3)).toLong())
            backoffSeconds = minOf(2 * backoffSeconds, 2.0)
        }
    }

    private fun postOnce(
        path: String,
        json: ByteArray,
        tensors: List<Tensor>,
    ): Json {
        val http = URI(url.trimEnd('/') + path).toURL().openConnection() as HttpURLConnection
        if (sslSocketFactory != null) (http as HttpsURLConnection).sslSocketFactory = sslSocketFactory
        if (token.isNotEmpty()) http.setRequestProperty("Authorization", "Bearer $token")
        http.instanceFollowRedirects = false
        http.connectTimeout = 5000
        http.readTimeout = (1000 * (timeoutSeconds ?: (120.0 + 2 * (tensors.sumOf { it.byteCount } shr 20)))).toInt()
        writeBody(http, json, tensors)
        val statusCode =
            try {
                http.responseCode
            } catch (error: HttpRetryException) {
                error.responseCode()
            } catch (error: SocketTimeoutException) {
                http.disconnect()
                throw NotCheckedException("the verifyop server at $url did not answer within timeoutSeconds", error)
            }
        if (statusCode == 401) throw NotCheckedException("the verifyop server at $url needs a valid token")
        val text = (if (statusCode == 200) http.inputStream else http.errorStream)?.use { String(it.readBytes()) }
        val reply = runCatching { JsonParser(text.orEmpty()).parse().also { it.fields } }.getOrNull()
        if (statusCode == 200 && reply != null) return reply
        val message = reply?.get("message")?.value?.toString() ?: "$url gave HTTP status $statusCode, and no reply of a verifyop server"
        throw if (statusCode in 502..504) BusyException(message) else NotCheckedException(message)
    }

    private fun writeBody(
        http: HttpURLConnection,
        json: ByteArray,
        tensors: List<Tensor>,
    ) {
        val boundary = UUID.randomUUID()

        fun formatHeading(name: String) = "--$boundary\r\nContent-Disposition: form-data; name=\"$name\"\r\n\r\n"
        val prefix = (if (tensors.isEmpty()) "" else formatHeading("request")).toByteArray()
        val separator = ("\r\n" + formatHeading("tensor")).toByteArray()
        val suffix = (if (tensors.isEmpty()) "" else "\r\n--$boundary--\r\n").toByteArray()
        http.setRequestProperty("Content-Type", if (tensors.isEmpty()) "application/json" else "multipart/form-data; boundary=$boundary")
        http.setFixedLengthStreamingMode(prefix.size + json.size + tensors.sumOf { separator.size + it.byteCount } + suffix.size)
        http.doOutput = true
        http.outputStream.use { stream ->
            stream.write(prefix + json)
            for (tensor in tensors) {
                stream.write(separator)
                tensor.writeTo(stream)
            }
            stream.write(suffix)
        }
    }
}

private class BusyException(
    message: String,
) : IOException(message)

private fun createSocketFactory(caCertificate: String): SSLSocketFactory {
    val authorities = KeyStore.getInstance(KeyStore.getDefaultType()).apply { load(null) }
    val certificates = CertificateFactory.getInstance("X.509").generateCertificates(caCertificate.byteInputStream())
    certificates.forEachIndexed { index, certificate -> authorities.setCertificateEntry("$index", certificate) }
    val trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm()).apply { init(authorities) }
    return SSLContext.getInstance("TLS").apply { init(null, trust.trustManagers, null) }.socketFactory
}
