// connection_probe.cc, for the Kotlin client.

import dev.verifyop.Client
import dev.verifyop.Connection
import dev.verifyop.Op
import java.io.File
import java.security.KeyFactory
import java.security.KeyStore
import java.security.cert.CertificateFactory
import java.security.spec.PKCS8EncodedKeySpec
import java.util.Base64
import javax.net.ssl.KeyManagerFactory
import javax.net.ssl.SSLContext
import javax.net.ssl.SSLSocketFactory
import javax.net.ssl.TrustManagerFactory

private fun readSetting(name: String): String? = System.getenv("VERIFYOP_$name")

private fun readPem(name: String): String? = readSetting(name)?.let { File(it).readText() }

private fun createMutualTlsSocketFactory(keyPem: String): SSLSocketFactory {
    val parser = CertificateFactory.getInstance("X.509")
    val (authority, certificate) = listOf("CA", "CERT").map { parser.generateCertificate(readPem(it)!!.byteInputStream()) }
    val key = KeyFactory.getInstance("EC").generatePrivate(PKCS8EncodedKeySpec(Base64.getMimeDecoder().decode(keyPem.split("-----")[2])))
    val store = KeyStore.getInstance("PKCS12").apply { load(null) }
    store.setCertificateEntry("authority", authority)
    store.setKeyEntry("client", key, CharArray(0), arrayOf(certificate))
    val keyManagers = KeyManagerFactory.getInstance("PKIX").apply { init(store, CharArray(0)) }.keyManagers
    val trustManagers = TrustManagerFactory.getInstance("PKIX").apply { init(store) }.trustManagers
    return SSLContext.getInstance("TLS").apply { init(keyManagers, trustManagers, null) }.socketFactory
}

private fun createConnection(): Connection {
    val (url, token) = listOf("SERVER", "TOKEN").map { readSetting(it).orEmpty() }
    val socketFactory = readPem("KEY")?.let(::createMutualTlsSocketFactory)
    if (socketFactory != null) return Connection(url, token, sslSocketFactory = socketFactory)
    val timeoutSeconds = readSetting("TIMEOUT")?.toDouble()
    return Connection(url, token, readPem("CA"), timeoutSeconds = timeoutSeconds, unreachableSeconds = 0.2, busySeconds = 3.0)
}

fun main(arguments: Array<String>) {
    val zeros = FloatArray(arguments[0].toInt())
    println(runCatching { Client(createConnection()).check(zeros, Op("onnx", "Neg"), zeros).verdict }.getOrElse { it.message })
}
