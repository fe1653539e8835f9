"""The real words at the head of each vocabulary, roughly by falling frequency. `lexicon` makes up the tail."""

# ruff: noqa: SIM905 - the formatter would give each word of a list literal a line

NOUNS = """
file test code error function change session user line value type name issue message path request state time result
method class config build command project version list key server module field output case string event process
response directory model index page query table input option update step problem branch commit cache client component
service handler package script database token object log check call item format task pattern import record column row
context source target view route header body status schema default argument parameter variable property element node
dependency library interface endpoint connection timeout thread lock queue worker job batch buffer stream socket port
host account password permission role group policy rule filter parser compiler template layout style button form image
link document comment example feature bug patch release migration transaction backup snapshot container cluster
deployment pipeline environment setting flag limit size count number length range offset entry array map tree graph
loop condition exception warning failure assertion fixture mock suite coverage benchmark memory disk network browser
window screen menu dialog label title summary report plan design approach reason question answer detail order payment
invoice customer product price email address date week month team review merge conflict history folder resource
instance callback promise signal channel listener adapter wrapper helper factory provider registry plugin hook
middleware controller repository payload checksum signature certificate secret cookie origin proxy gateway domain
region bucket volume metric trace span alert dashboard chart color font margin border icon theme locale translation
cursor pointer reference scope namespace constant literal operator expression statement block chunk segment frame
packet protocol encoding timestamp interval deadline retry attempt threshold budget quota capacity latency boundary
""".split()

VERBS = """
use add check need update create return call test fix look start change remove handle work load save parse render
pass fail match include contain require define import export install open close move copy delete replace rename
verify validate compare convert format print log fetch request receive connect listen wait retry cancel clear reset
init register resolve reject filter sort merge join count search select insert append store cache compute generate
compile deploy release publish configure enable disable allow block ignore expect assert mock inspect review explain
describe document implement extend apply process execute invoke trigger schedule watch track record report display
show follow depend support provide accept assume avoid ensure prevent improve reduce increase simplify refactor
extract encode decode serialize normalize escape encrypt sign hash flush drain lock allocate collect restore migrate
upgrade revert push pull clone mount attach detect measure sample notify subscribe dispatch forward redirect expire
""".split()

ADJECTIVES = """
new same current first other existing last main missing empty full next single correct local old specific different
simple good default actual invalid valid available multiple final original real public private internal external
global static async optional required unique large small long short slow fast broken stale active pending remote
shared temporary previous initial recent relevant explicit unused duplicate nested raw clean safe common custom
separate entire partial unknown unexpected hidden visible stable flaky minimal extra direct lazy strict secure
concurrent recursive immutable deprecated incremental redundant consistent compatible responsive expensive obvious
""".split()

# Words that only hold a sentence together, by the slot they fill.
ENGLISH = {
    "det": "the a the this that each your our its any no every my another their some one an",
    "prep": "to in of for with on from at by as into after before without inside through over between under about",
    "who": "I we it you they this that which",
    "aux": "will can should would could must may don't can't won't might doesn't didn't",
    "be": "is was isn't gets looks seems stays becomes wasn't",
    "conj": "and but so when if because or while then since until unless although where",
    "adv": "not now also only just still already always never again first actually probably really properly here",
}

OPENERS = """
Now Then Next So Also First Good, Perfect! However, Actually, OK, Please Finally, Instead, Wait, Great! Hmm, Note: Yes,
""".split()

NAMES = """
self data result value i err name ctx config path key item options args id response x error req res state index
None true false null msg buf out len str int props params e j n db url kwargs logger os json
""".split()

SYMBOLS = "— → ✅ ✓ … ❌ • ⚠️ × ≥ café naïve Zürich José µs résumé 🎉 ° São größe".split()

RUSSIAN_WORDS = """
файл код тест ошибка функция запрос данные время работа сервер строка значение пользователь проект вопрос ответ
список версия проблема задача система результат пример модуль класс метод таблица поиск память настройка изменение
нужно можно сделать проверить добавить исправить работает использовать новый первый каждый другой сейчас ещё всё
""".split()
RUSSIAN_LINKS = "и в не на что с по это как для из но а к если то у от при уже так мы я или после только чтобы".split()

CHINESE_WORDS = """
我们 这个 可以 文件 问题 代码 需要 使用 测试 数据 错误 函数 一个 没有 现在 时间 用户 系统 方法 配置
修改 运行 结果 服务器 项目 检查 添加 返回 请求 如果 因为 所以 但是 已经 应该 数据库 版本 功能 实现
支持 处理 信息 内容 设置 更新 删除 搜索 缓存
""".split()
CHINESE_LINKS = "的 了 是 在 和 不 我 有 把 也 就 都 要 会 对 中 这 你 从 到 被 并 还 再".split()

JAPANESE_WORDS = """
ファイル 確認 テスト エラー 問題 コード 設定 必要 変更 データ 実行 関数 追加 修正 場合 使用 処理 結果
時間 ユーザー 方法 サーバー 作成 削除 更新 検索 表示 情報 機能 実装 環境 対応 原因 今日 日本語
キャッシュ データベース これ それ こと もの ため
""".split()
JAPANESE_LINKS = """
の を に は が で と も から して した する な では には という されて について ので まで より
""".split()
